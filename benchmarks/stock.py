"""A careful user's training script in stock PyTorch. It borrows only the batching and the simple encoders."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, mse_loss, pad
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import dlstm
from dlstm.spec.records import Config
from dlstm.tasks.batches import Batch, Batches, BatchIndices, take_padded
from dlstm.tasks.pos import PartOfSpeech
from dlstm.training.device_data import DeviceData
from peers import GatedLoop, MaskedLSTM


class Plain(nn.Module):
    """nn.LSTM as it comes, for the families that need no mask. It packs only where padding would be wrong."""

    def __init__(self, architecture: dlstm.Architecture, input_size: int) -> None:
        super().__init__()
        both = architecture.family == "bidirectional"
        self.lstm = nn.LSTM(input_size, architecture.width, architecture.layers, bidirectional=both)
        self.late = architecture.lookahead or 0

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        if self.lstm.bidirectional and lengths is not None:
            return pad_packed_sequence(self.lstm(pack_padded_sequence(x, lengths, enforce_sorted=False))[0])[0]
        return self.lstm(pad(x, (0, 0, 0, 0, 0, self.late)))[0][self.late :] if self.late else self.lstm(x)[0]


def stock_network(architecture: dlstm.Architecture, input_size: int, device: torch.device) -> nn.Module:
    """The fastest form of each family."""
    if architecture.family in ("stacked", "bidirectional", "constrained") or architecture.layers == 1:
        return Plain(architecture, input_size).to(device)
    ours = dlstm.build(architecture, input_size).to(device)
    if architecture.family == "gated-feedback":
        return GatedLoop(ours)
    masked = MaskedLSTM(ours)
    masked.mask_gradients()
    return masked


class Words(nn.Module):
    """The tagger's encoder, with a character Bi-LSTM over each batch's distinct words."""

    def __init__(self, task: PartOfSpeech, data: dlstm.Data) -> None:
        super().__init__()
        tables = (torch.tensor(data.tables[name]) for name in ("word", "spelling", "spelling_length"))
        self.task, (self.word, self.spelling, self.sizes) = task, tables
        self.starts = self.sizes.cumsum(0) - self.sizes
        self.words = nn.Embedding(int(self.word.max()) + 1, task.word_embedding)
        self.letters = nn.Embedding(int(self.spelling.max()) + 1, task.character_embedding)
        self.lstm = nn.LSTM(task.character_embedding, task.characters.width, bidirectional=True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        real = torch.arange(inputs.shape[1]) < lengths[:, None]
        forms = inputs[real]
        distinct, places = forms.unique(return_inverse=True)
        letters = self.letters(*take_padded(self.starts[distinct], int(self.sizes[distinct].max()), self.spelling))
        _, (last, _) = self.lstm(pack_padded_sequence(letters, self.sizes[distinct], True, enforce_sorted=False))
        word_dropout = self.task.word_dropout if self.training else 0
        words = self.word[forms] * (torch.rand(forms.shape) >= word_dropout)
        features = torch.cat([self.words(words), torch.cat(tuple(last), 1).index_select(0, places)], 1)
        padded = features.new_zeros(*inputs.shape, features.shape[1])
        padded[real] = dropout(features, self.task.dropout, self.training)
        return padded


class StockTrial:
    """One configuration's model and optimiser, with the loop that trains them."""

    def __init__(self, config: Config, device_data: DeviceData) -> None:
        architecture, self.options = config
        self.device_data = device_data
        task, data, device = device_data.task, device_data.data, device_data.device
        self.encoder = Words(task, data) if isinstance(task, PartOfSpeech) else task.encoder(data)
        self.network = stock_network(architecture, data.features, device)
        self.readout = nn.Linear(architecture.output_size, data.objective.size)
        self.model = nn.ModuleList([self.encoder, self.network, self.readout]).to(device)
        rate, on_gpu = self.options.learning_rate, device.type == "cuda"
        self.optimizer = torch.optim.Adam(self.model.parameters(), rate, fused=True, capturable=on_gpu)
        self.all_scored = type(task).__name__ in ("Sine", "Reversal")

    def loss(self, batch: Batch) -> Tensor:
        objective = self.device_data.data.objective
        features = self.network(self.encoder(batch.inputs, batch.lengths).transpose(0, 1), batch.lengths).flatten(0, 1)
        targets = batch.targets.T.flatten()
        if not self.all_scored:
            positions = objective.scored(targets).nonzero()[:, 0]
            features, targets = features.index_select(0, positions), targets[positions]
        if isinstance(objective, dlstm.Regression):
            return mse_loss(self.readout(features)[:, 0], (targets - objective.mean) / objective.scale)
        return cross_entropy(self.readout(features), targets)

    def step(self, indices: BatchIndices) -> None:
        self.optimizer.zero_grad()
        self.loss(self.device_data.task.for_training(indices.take(), self.device_data.data)).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), self.options.clip_norm, foreach=True)
        self.optimizer.step()

    def epoch(self) -> float:
        """Train once and return the validation loss."""
        self.model.train()
        for indices in self.device_data.train.shuffled(self.options.batch_size, torch.default_generator):
            self.step(indices)
        return self.evaluate(self.device_data.valid)

    def evaluate(self, batches: Batches) -> float:
        self.model.eval()
        with torch.no_grad():
            return torch.stack([self.loss(each.take()) for each in batches.by_length]).mean().item()

"""A careful user's training script in stock PyTorch, for sequences of one length."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, pad

import dlstm
from dlstm.tasks.data import Data, Split
from dlstm.training.records import Config
from peers import GatedLoop, MaskedLSTM


class Plain(nn.Module):
    """nn.LSTM as it comes, for the families that need no mask."""

    def __init__(self, architecture: dlstm.Architecture, input_size: int) -> None:
        super().__init__()
        both = architecture.family == "bidirectional"
        self.lstm = nn.LSTM(input_size, architecture.width, architecture.layers, bidirectional=both)
        self.late = architecture.lookahead or 0

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(pad(x, (0, 0, 0, 0, 0, self.late)))[0][self.late :] if self.late else self.lstm(x)[0]


def stock_network(architecture: dlstm.Architecture, input_size: int, device: str) -> nn.Module:
    """The fastest form of each family."""
    if architecture.family in ("stacked", "bidirectional", "constrained") or architecture.layers == 1:
        return Plain(architecture, input_size).to(device)
    ours = dlstm.build(architecture, input_size).to(device)
    if architecture.family == "gated-feedback":
        return GatedLoop(ours)
    masked = MaskedLSTM(ours)
    masked.mask_gradients()
    return masked


class StockTrial:
    def __init__(self, config: Config, data: Data, device: str) -> None:
        architecture, self.options = config
        network = stock_network(architecture, data.features, device)
        self.model = nn.Sequential(network, nn.Linear(architecture.output_size, 1).to(device))
        rate, on_gpu = self.options.learning_rate, device == "cuda"
        self.optimizer = torch.optim.Adam(self.model.parameters(), rate, fused=True, capturable=on_gpu)

        def tensors(split: Split) -> list[Tensor]:
            standardised = (split.targets - data.objective.mean) / data.objective.scale
            shaped = (array.reshape(len(split), int(split.lengths[0]), -1) for array in (split.inputs, standardised))
            return [torch.tensor(array, device=device).transpose(0, 1).contiguous() for array in shaped]

        self.train, self.valid = tensors(data.train), tensors(data.valid)

    def step(self, sequences: Tensor) -> None:
        x, y = (each.index_select(1, sequences) for each in self.train)
        self.optimizer.zero_grad()
        mse_loss(self.model(x), y).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), self.options.clip_norm, foreach=True)
        self.optimizer.step()

    def run(self) -> float:
        """The best validation loss."""
        losses, (x, y) = [], self.valid
        for _ in range(self.options.epochs):
            for sequences in torch.randperm(self.train[0].shape[1], device=x.device).split(self.options.batch_size):
                self.step(sequences)
            with torch.no_grad():
                losses.append(mse_loss(self.model(x), y).item())
        return min(losses)

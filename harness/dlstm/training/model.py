"""The whole model of a trial: the task's encoder, the network under test, and a linear read-out."""

import torch
from torch import Tensor, nn

from dlstm.models.build import build
from dlstm.models.delayed import DelayedLSTM
from dlstm.models.readout import Readout
from dlstm.spec.architecture import Architecture
from dlstm.tasks.base import Task
from dlstm.tasks.data import EncoderData


class TrialModel(nn.Module):
    """An encoder, a network and a read-out. Its weights are saved under those three names."""

    def __init__(self, task: Task, data: EncoderData, architecture: Architecture) -> None:
        super().__init__()
        # The encoder comes first, so that for one seed it starts the same under every architecture.
        self.encoder = task.encoder(data)
        self.network = build(architecture, data.features)
        lookahead = architecture.lookahead or 0
        self.readout = Readout(architecture.state_size, architecture.taps, lookahead, data.objective.size)

    def forward(self, inputs: Tensor, lengths: Tensor | None, positions: Tensor | None = None) -> Tensor:
        """The outputs as an objective takes them, (size, batch * time); or only at these `positions` of that axis."""
        history = self.history(self.encoder(inputs, lengths), lengths)
        if not torch.is_autocast_enabled("cuda"):
            return self.readout.of_history(history, positions)
        with torch.autocast("cuda", enabled=False):  # an answer in bfloat16 would put a floor under the error
            return self.readout.of_history(history.float(), positions)

    def history(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """The states that the read-out reads, for encoded inputs: (batch, time + output_taps - 1, state_size)."""
        if isinstance(self.network, DelayedLSTM):
            return self.network.history(x, lengths)
        return self.network(x, lengths)

"""The whole model of a trial: the task's encoder, the network under test, and a linear read-out."""

import torch
from torch import Tensor, nn

from dlstm.models.build import build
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
        self.readout = nn.Linear(architecture.output_size, data.objective.size)

    def forward(self, inputs: Tensor, lengths: Tensor | None, positions: Tensor | None = None) -> Tensor:
        """The outputs as an objective takes them, (size, batch * time); or only at these `positions` of that axis."""
        features = self.network(self.encoder(inputs, lengths), lengths).flatten(0, 1)
        if positions is not None:
            features = features.index_select(0, positions)
        weight, bias = self.readout.weight, self.readout.bias[:, None]
        if not torch.is_autocast_enabled("cuda"):
            return torch.addmm(bias, weight, features.T)
        with torch.autocast("cuda", enabled=False):  # an answer in bfloat16 would put a floor under the error
            return torch.addmm(bias, weight, features.T.float())

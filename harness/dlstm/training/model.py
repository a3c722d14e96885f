"""The whole model of a trial: the task's encoder, the network under test, and a linear read-out."""

import torch
from torch import Tensor, nn

from dlstm.models.build import build
from dlstm.spec.architecture import Architecture
from dlstm.tasks.base import Task
from dlstm.tasks.data import Batches, Data
from dlstm.tasks.objectives import Objective


class Model(nn.Module):
    def __init__(self, task: Task, data: Data, architecture: Architecture) -> None:
        super().__init__()
        # The encoder comes first, so that for one seed it starts the same under every architecture.
        self.encoder = task.encoder(data)
        self.network = build(architecture, data.features)
        self.readout = nn.Linear(architecture.output_size, data.objective.size)

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        """(outputs, batch * time), as an objective takes them."""
        features = self.network(self.encoder(inputs, lengths), lengths).flatten(0, 1)
        return torch.addmm(self.readout.bias[:, None], self.readout.weight, features.T)


@torch.no_grad()
def evaluate(model: Model, batches: Batches, objective: Objective) -> tuple[float, float]:
    """The loss and the score, each a mean over the positions that count."""
    model.eval()
    sums = torch.zeros(3, dtype=torch.float64)
    for batch in batches.by_length():
        outputs, targets = model(batch.inputs, batch.lengths), batch.targets.flatten()
        parts = objective.loss(outputs, targets), objective.score(outputs, targets), objective.scored(targets).sum()
        sums += torch.stack([part.double() for part in parts])
    loss, score = (sums[:2] / sums[2]).tolist()
    return loss, score

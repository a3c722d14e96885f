"""Balanced accuracy, under which a rare class counts as much as a common one."""

import torch
from torch import Tensor

from dlstm.tasks.metrics.base import Metric, Sums
from dlstm.tasks.objectives import Classification


class BalancedAccuracy(Metric[Classification]):
    """The mean of each class's recall, over the classes that the split has."""

    name = "balanced-accuracy"
    maximize = True
    applies_to = Classification

    def statistics(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        """For each class and position: whether the target is that class, and whether it was also found."""
        classes = torch.arange(self.objective.classes, device=targets.device)
        is_class = classes[:, None] == targets
        return [is_class, is_class & (self.objective.answers(outputs) == targets)]

    def score(self, positions: float, sums: Sums) -> float:
        """The mean recall."""
        counts, found = sums
        present = counts > 0
        return float((found[present] / counts[present]).mean())

"""What every metric provides.

A metric has two halves, so that it can be computed batch by batch without waiting for a GPU. `statistics` gives values
for each position. Those are summed over the positions that count, and `score` turns the sums into one number.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlstm.spec.records import ScoredPart
from dlstm.tasks.objectives import Objective

Sums: TypeAlias = Sequence[NDArray[np.float64]]  # one for each statistic
AnyObjective = TypeVar("AnyObjective", bound=Objective)

_VALUES_AT_ONCE = 1 << 22


class Metric(ABC, Generic[AnyObjective]):
    """A score of a whole split, which may be any function of sums over its positions."""

    name: str  # as the task option `metric` and the column `metric` spell it
    maximize: bool
    applies_to: type[Objective]  # `Classification` or `Regression`

    def __init__(self, objective: AnyObjective) -> None:
        self.objective = objective

    @abstractmethod
    def statistics(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        """The values to sum, each shaped (..., positions). What they are at an unscored position does not matter.

        `outputs` is (size, positions), and `self.objective.answers(outputs)` gives the classes or the numbers.
        """

    @abstractmethod
    def score(self, positions: float, sums: Sums) -> float:
        """The score, from the number of positions that count and the sum of each statistic over them."""

    def counted_statistics(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        """Whether each position counts, and then each statistic with zeros where it does not."""
        scored = self.objective.scored(targets)
        return [scored, *(torch.where(scored, values, 0) for values in self.statistics(outputs, targets))]

    def score_with_parts(self, positions: NDArray[np.float64], sums: Sums) -> tuple[float, list[float]]:
        """The score of a split and of each of its parts, from arrays whose last axis is the part.

        A part's score is its jackknife pseudo-value. So the analysis can resample any metric as if it were a mean.
        """
        total = positions.sum()
        totals = [each.sum(axis=-1) for each in sums]
        whole = self.score(total, totals)
        if len(positions) == 1:
            return whole, [whole]
        parts = []
        for part, count in enumerate(positions):
            others = [all_parts - each[..., part] for all_parts, each in zip(totals, sums, strict=True)]
            parts.append(float((total * whole - (total - count) * self.score(total - count, others)) / count))
        return whole, parts

    def scored_parts(self, positions: NDArray[np.float64], sums: Sums) -> tuple[float, list[ScoredPart]]:
        """The score of a split, and of each of its parts that has positions. The arrays' last axis is the part."""
        [filled] = positions.nonzero()
        whole, scores = self.score_with_parts(positions[filled], [each[..., filled] for each in sums])
        parts = zip(filled.tolist(), scores, strict=True)
        return whole, [ScoredPart(index + 1, int(positions[index]), score) for index, score in parts]

    def trivial_score(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        """The score on the `test` targets of always answering with the `train` targets' mean or commonest class."""
        positions, *sums = (each[..., 0] for each in self.constant_sums(train, [test]))
        return self.score(float(positions), sums)

    def constant_sums(self, train: NDArray[Any], parts: Sequence[NDArray[Any]]) -> Sums:
        """The sums of `counted_statistics` for a constant answer to some parts' targets. The last axis is the part."""
        constant = self.objective.constant_outputs(train)[:, None]  # type: ignore[attr-defined]
        by_part = []
        for part in parts:
            batches = []
            for targets in torch.tensor(part).split(_VALUES_AT_ONCE // len(constant) + 1):
                if not targets.is_floating_point():
                    targets = targets.long()
                statistics = self.counted_statistics(constant.expand(-1, len(targets)), targets)
                batches.append([values.double().sum(dim=-1).numpy() for values in statistics])
            by_part.append([np.sum(each, axis=0) for each in zip(*batches, strict=True)])
        return [np.stack(each, axis=-1) for each in zip(*by_part, strict=True)]


class MeanMetric(Metric[AnyObjective]):
    """A metric that is the mean of one value for each position. A subclass needs only `statistics`."""

    def score(self, positions: float, sums: Sums) -> float:
        """The mean of the one statistic."""
        return float(sums[0] / positions)

    def score_with_parts(self, positions: NDArray[np.float64], sums: Sums) -> tuple[float, list[float]]:
        """The mean over the split, and over each part, which for a mean is the part's pseudo-value."""
        parts = (sums[0] / positions).tolist()
        return fmean(parts, positions.tolist()), parts


class ObjectiveMetric(MeanMetric[Objective]):
    """The metric that comes with an objective: `accuracy`, `mse` or `bpc`."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self.name = objective.metric
        self.maximize = objective.maximize

    def statistics(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        """The objective's score at each position."""
        return [self.objective.scores(outputs, targets)]

    def trivial_score(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        """The objective's score for a constant answer."""
        return self.objective.trivial_score(train, test)

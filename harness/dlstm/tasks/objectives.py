"""Objectives: what the read-out's values mean, and the loss that trains them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

_NO_TARGET = "all of its targets are missing. Use data that has targets throughout"
_SEVERAL_TARGETS = "it has several targets at each step, and this objective takes one"


class Objective(ABC):
    """A loss, and the metric that goes with it unless the task names another.

    The methods take `outputs` shaped (size, positions) and `targets` shaped (positions, ...). With the positions last,
    a softmax over a few classes still fills the processor's vectors.
    """

    metric: ClassVar[str]  # the name of the mean of `scores`
    maximize: ClassVar[bool]
    unscored: ClassVar[float]  # the target of a position that does not count

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of values that the read-out gives for each position."""

    @abstractmethod
    def scored(self, targets: Tensor) -> Tensor:
        """Whether each position counts."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The sum of the loss over the positions that count."""

    @abstractmethod
    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The objective's own metric at each position, and zero at those that do not count."""

    @abstractmethod
    def fault_in(self, targets: NDArray[Any]) -> str | None:
        """The reason why a split with these targets cannot be used, or None."""

    @abstractmethod
    def trivial_score(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        """The objective's own metric on the `test` targets, for the best constant answer to the `train` targets."""


@dataclass(frozen=True)
class Classification(Objective):
    """One class at each step, trained with cross-entropy and scored by accuracy.

    Args:
        classes: The number of classes. Targets count from 0, and a target of -100 is not scored.

    Example:
        >>> dlstm.Classification(3).size
        3
    """

    classes: int
    metric = "accuracy"
    maximize = True
    unscored = -100

    @property
    def size(self) -> int:
        """One logit for each class."""
        return self.classes

    def answers(self, outputs: Tensor) -> Tensor:
        """The most likely class at each position."""
        return outputs.max(dim=0).indices

    def constant_outputs(self, train: NDArray[Any]) -> Tensor:
        """The outputs, (size,), that always answer with the commonest class of the `train` targets."""
        return torch.from_numpy(np.log(self.counts(train) + 1)).float()

    def scored(self, targets: Tensor) -> Tensor:
        """Whether each position has a class."""
        return targets != self.unscored

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The summed cross-entropy, in nats."""
        return cross_entropy(outputs[None], targets[None], ignore_index=int(self.unscored), reduction="sum")

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Whether each answer is right."""
        return self.answers(outputs) == targets

    def fault_in(self, targets: NDArray[Any]) -> str | None:
        """The reason why these targets are not classes, or None."""
        if targets.ndim > 1:
            return _SEVERAL_TARGETS
        if targets.dtype.kind not in "iub":
            return f"its targets are {targets.dtype}, and classes are whole numbers"
        wrong = targets[((targets < 0) | (targets >= self.classes)) & (targets != self.unscored)]
        if wrong.size:
            return f"it has the target {wrong[0]}, and the classes are 0 to {self.classes - 1}"
        return None if (targets >= 0).any() else _NO_TARGET

    def trivial_score(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        """The share of the `test` targets that have the commonest class of the `train` targets."""
        counts = self.counts(test)
        return float(counts[self.counts(train).argmax()] / counts.sum())

    def counts(self, targets: NDArray[Any]) -> NDArray[np.int64]:
        """The number of targets in each class."""
        parts = np.array_split(targets, len(targets) // 2**22 + 1)  # bincount would widen all of them at once
        return np.sum([np.bincount(part[part >= 0].astype(np.int64), minlength=self.classes) for part in parts], axis=0)


@dataclass(frozen=True)
class WeightedClassification(Classification):
    """Classification in which each class's cross-entropy is multiplied by its weight."""

    weights: tuple[float, ...]

    @classmethod
    def balanced(cls, counts: NDArray[np.int64]) -> Self:
        """The weights under which every class of the training set adds the same to the loss. Their mean there is 1."""
        equal_share = counts.sum() / np.count_nonzero(counts)
        return cls(len(counts), tuple(float(equal_share / count) if count else 1.0 for count in counts))

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The summed weighted cross-entropy."""
        weights = _on_device(self.weights, outputs.device)
        return cross_entropy(outputs[None], targets[None], weights, ignore_index=int(self.unscored), reduction="sum")


@cache  # a step that a CUDA graph captures may not copy from the host
def _on_device(weights: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(weights, device=device)


@dataclass(frozen=True)
class Bits(Classification):
    """Classification that is scored by its cross-entropy, in bits for each position that counts."""

    metric = "bpc"
    maximize = False

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The bits at each position."""
        nats = cross_entropy(outputs[None], targets[None], ignore_index=int(self.unscored), reduction="none")
        return nats[0] / math.log(2)

    def trivial_score(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        """The bits that the `test` targets take under the class frequencies of the `train` targets."""
        frequencies = self.counts(train) + 1
        return float(np.average(-np.log2(frequencies / frequencies.sum()), weights=self.counts(test)))


@dataclass(frozen=True)
class Regression(Objective):
    """One number at each step. The loss is on the standardised target, and the score is the mse in its own units.

    Args:
        mean: The training targets' mean.
        scale: Their standard deviation. A target of NaN is not scored.

    Example:
        >>> import numpy as np
        >>> dlstm.Regression.standardising(np.array([1.0, 3.0, np.nan]))
        Regression(mean=2.0, scale=1.0)
    """

    mean: float
    scale: float
    metric = "mse"
    maximize = False
    unscored = math.nan

    @classmethod
    def standardising(cls, train: NDArray[Any]) -> Self:
        """The objective with the mean and the standard deviation of the `train` targets."""
        return cls(float(np.nanmean(train, dtype=np.float64)), float(np.nanstd(train, dtype=np.float64)) or 1.0)

    @property
    def size(self) -> int:
        """One value: the standardised answer."""
        return 1

    def answers(self, outputs: Tensor) -> Tensor:
        """The number at each position, in the target's own units."""
        return outputs[0].double() * self.scale + self.mean

    def constant_outputs(self, train: NDArray[Any]) -> Tensor:
        """The outputs, (size,), that always answer with the training mean."""
        return torch.zeros(1)

    def scored(self, targets: Tensor) -> Tensor:
        """Whether each position has a number."""
        return ~targets.isnan()

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The summed squared error of the standardised target."""
        errors = self._standardised_errors(outputs, targets)
        return errors.dot(errors)

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The squared error at each position, in the target's own units."""
        return (self._standardised_errors(outputs, targets).double() * self.scale).square()

    def fault_in(self, targets: NDArray[Any]) -> str | None:
        """The reason why these targets cannot be regressed, or None."""
        if targets.ndim > 1:
            return _SEVERAL_TARGETS
        if targets.dtype.kind != "f" or np.isinf(targets).any():
            return "its targets must be finite floating-point numbers, or NaN where there is none"
        return _NO_TARGET if np.isnan(targets).all() else None

    def trivial_score(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        """The mse of the training mean on the `test` targets."""
        return float(np.nanmean((test.astype(np.float64) - self.mean) ** 2))

    def _standardised_errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.where(targets.isnan(), 0, outputs[0] - (targets - self.mean) / self.scale)

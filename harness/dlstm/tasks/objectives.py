"""What a read-out is trained for and scored on."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

_NO_TARGET = "all of its targets are missing. Use data that has targets throughout"


class Objective(ABC):
    """Its methods take `outputs` as (size, positions) and `targets` as (positions,).

    With the positions last, a softmax over a few classes still fills the processor's vectors.
    """

    metric: ClassVar[str]
    maximize: ClassVar[bool]
    unscored: ClassVar[float]  # the target of a position that does not count

    @property
    @abstractmethod
    def size(self) -> int:
        """The values that the read-out gives for each position."""

    @abstractmethod
    def scored(self, targets: Tensor) -> Tensor:
        """Which positions count."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The sum of the loss over the positions that count."""

    @abstractmethod
    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The metric at each position, and zero at those that do not count."""

    @abstractmethod
    def fault_in(self, targets: NDArray[Any]) -> str | None:
        """Why a split with these targets cannot be trained on or scored, if it cannot."""

    @abstractmethod
    def trivial_score(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        """The metric on the `test` targets of the best constant answer for the `train` targets."""


@dataclass(frozen=True)
class Classification(Objective):
    classes: int
    metric, maximize, unscored = "accuracy", True, -100

    @property
    def size(self) -> int:
        return self.classes

    def scored(self, targets: Tensor) -> Tensor:
        return targets != self.unscored

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(outputs[None], targets[None], ignore_index=int(self.unscored), reduction="sum")

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return outputs.max(dim=0).indices == targets

    def fault_in(self, targets: NDArray[Any]) -> str | None:
        if targets.dtype.kind not in "iub":
            return f"its targets are {targets.dtype}, and classes are whole numbers"
        if (wrong := targets[((targets < 0) | (targets >= self.classes)) & (targets != self.unscored)]).size:
            return f"it has the target {wrong[0]}, and the classes are 0 to {self.classes - 1}"
        return None if (targets >= 0).any() else _NO_TARGET

    def trivial_score(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        return float((counts := self._counts(test))[self._counts(train).argmax()] / counts.sum())

    def _counts(self, targets: NDArray[Any]) -> NDArray[np.int64]:
        parts = np.array_split(targets, len(targets) // 2**22 + 1)  # bincount would widen all of them at once
        return np.sum([np.bincount(part[part >= 0].astype(np.int64), minlength=self.classes) for part in parts], axis=0)


@dataclass(frozen=True)
class Bits(Classification):
    """Bits for each position that is scored."""

    metric, maximize = "bpc", False

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        nats = cross_entropy(outputs[None], targets[None], ignore_index=int(self.unscored), reduction="none")
        return nats[0] / math.log(2)

    def trivial_score(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        frequencies = self._counts(train) + 1
        return float(np.average(-np.log2(frequencies / frequencies.sum()), weights=self._counts(test)))


@dataclass(frozen=True)
class Regression(Objective):
    """The loss is on the standardised target, and the metric in the target's own units."""

    mean: float
    scale: float
    metric, maximize, unscored = "mse", False, math.nan

    @classmethod
    def standardising(cls, train: NDArray[Any]) -> "Regression":
        return cls(float(np.nanmean(train, dtype=np.float64)), float(np.nanstd(train, dtype=np.float64)) or 1.0)

    @property
    def size(self) -> int:
        return 1

    def scored(self, targets: Tensor) -> Tensor:
        return ~targets.isnan()

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors = self._errors(outputs, targets)
        return errors.dot(errors)

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (self._errors(outputs, targets).double() * self.scale).square()

    def _errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.where(targets.isnan(), 0, outputs[0] - (targets - self.mean) / self.scale)

    def fault_in(self, targets: NDArray[Any]) -> str | None:
        if targets.dtype.kind != "f" or np.isinf(targets).any():
            return "its targets must be finite floating-point numbers, or NaN where there is none"
        return _NO_TARGET if np.isnan(targets).all() else None

    def trivial_score(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        return float(np.nanmean((test.astype(np.float64) - self.mean) ** 2))

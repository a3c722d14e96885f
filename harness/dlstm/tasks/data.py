"""A task's sequences, and batches of them."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlstm.tasks.objectives import Objective

_STEPS_AT_ONCE = 8192  # in an evaluation batch


def as_tensor(array: NDArray[Any]) -> Tensor:
    """Without a copy, although arrays in Ray's object store are read-only: nothing here writes to them."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def take_padded(steps: Tensor, starts: Tensor, longest: int) -> Tensor:
    """`longest` steps from each start. Past a sequence's own end they are arbitrary."""
    positions = (starts[:, None] + torch.arange(longest, device=starts.device)).clamp_(max=len(steps) - 1)
    return steps.index_select(0, positions.flatten()).unflatten(0, positions.shape)


@dataclass(frozen=True)
class Split:
    """Sequences laid end to end, so that memory does not depend on the longest."""

    inputs: NDArray[Any]  # (steps, ...)
    targets: NDArray[Any]  # (steps,)
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    @classmethod
    def of_lengths(cls, inputs: NDArray[Any], targets: NDArray[Any], lengths: Sequence[int] | NDArray[Any]) -> Self:
        sizes = np.asarray(lengths, np.int64)
        return cls(inputs, targets, sizes.cumsum() - sizes, sizes)

    @classmethod
    def of_arrays(cls, inputs: NDArray[Any], targets: NDArray[Any]) -> Self:
        """From sequences of one length, shaped (sequences, time, ...)."""
        return cls.of_lengths(inputs.reshape(-1, *inputs.shape[2:]), targets.ravel(), np.full(*targets.shape))

    def __len__(self) -> int:
        return len(self.starts)


@dataclass(frozen=True)
class Data:
    train: Split
    valid: Split
    test: Split
    objective: Objective
    features: int  # what the task's encoder gives the network at each step
    tables: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # whatever else the encoder needs

    def arrays(self) -> list[NDArray[Any]]:
        splits = self.train, self.valid, self.test
        return [*(array for split in splits for array in vars(split).values()), *self.tables.values()]

    def checksum(self) -> str:
        digest = hashlib.sha256()
        for array in self.arrays():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def trivial_score(self) -> float:
        """The test score of always answering with the training set's mean or commonest class."""
        return self.objective.trivial_score(self.train.targets, self.test.targets)


class Batch(NamedTuple):
    inputs: Tensor  # (batch, time, ...)
    targets: Tensor  # (batch, time), with the objective's `unscored` past each end
    lengths: Tensor | None  # None: all are whole


class Batches:
    """A split as tensors."""

    def __init__(self, split: Split, objective: Objective) -> None:
        self._inputs, self._targets, self._starts, self._lengths = map(as_tensor, vars(split).values())
        self._unscored = objective.unscored
        self._even_length = int(split.lengths[0]) if np.ptp(split.lengths) == 0 else None

    def shuffled(self, batch_size: int, generator: torch.Generator) -> Iterator[Batch]:
        return map(self._take, torch.randperm(len(self._starts), generator=generator).split(batch_size))

    def by_length(self) -> Iterator[Batch]:
        """Every sequence once, with little padding."""
        order, done = self._lengths.argsort(descending=True, stable=True), 0
        while done < len(order):
            count = max(_STEPS_AT_ONCE // int(self._lengths[order[done]]), 1)
            yield self._take(order[done : done + count])
            done += count

    def _take(self, sequences: Tensor) -> Batch:
        starts, lengths = self._starts[sequences], None if self._even_length else self._lengths[sequences]
        longest = self._even_length if lengths is None else int(lengths.max())
        inputs, targets = (take_padded(steps, starts, longest or 0) for steps in (self._inputs, self._targets))
        if lengths is not None:
            targets.masked_fill_(torch.arange(targets.shape[1]) >= lengths[:, None], self._unscored)
        return Batch(inputs, targets, lengths)

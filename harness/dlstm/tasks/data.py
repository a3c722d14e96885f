"""A task's sequences."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dlstm.tasks.objectives import Objective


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

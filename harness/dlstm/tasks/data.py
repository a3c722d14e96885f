"""A task's sequences."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dlstm.support.errors import NO_VALUE, DlstmError, SpecError
from dlstm.tasks.objectives import Objective

SPLIT_NAMES = ("training", "validation", "test")


@dataclass(frozen=True)
class Split:
    """Sequences as stretches of two long arrays. Stretches may overlap, and memory does not depend on the longest."""

    inputs: NDArray[Any]  # (steps, ...)
    targets: NDArray[Any]  # (steps,)
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    scored: NDArray[np.int64] | None = None  # (sequences, 2): the part of each that counts; the rest is context

    @classmethod
    def of_lengths(cls, inputs: NDArray[Any], targets: NDArray[Any], lengths: ArrayLike) -> Self:
        sizes = np.asarray(lengths, np.int64)
        return cls(inputs, targets, sizes.cumsum() - sizes, sizes)

    @classmethod
    def of_arrays(cls, inputs: ArrayLike, targets: ArrayLike) -> Self:
        """From sequences of one length: inputs (sequences, time, ...) and targets (sequences, time)."""
        x, y = _single(inputs), _single(targets)
        if y.ndim != 2 or x.shape[:2] != y.shape:
            remedy = "give inputs (sequences, time, features) and targets (sequences, time)."
            raise SpecError("shapes", (x.shape, y.shape), remedy)
        return cls.of_lengths(x.reshape(y.size, *x.shape[2:]), y.ravel(), np.full(*y.shape))

    @classmethod
    def of_sequences(cls, inputs: Sequence[ArrayLike], targets: Sequence[ArrayLike]) -> Self:
        """From sequences of any lengths: for each, inputs (time, ...) and targets (time,)."""
        xs, ys = [_single(each) for each in inputs], [_single(each) for each in targets]
        if not xs or [x.shape[:1] for x in xs] != [y.shape for y in ys]:
            raise SpecError("targets", NO_VALUE, "give at least one sequence, and one target for each of its steps.")
        return cls.of_lengths(np.concatenate(xs), np.concatenate(ys), [len(y) for y in ys if len(y)])

    def __len__(self) -> int:
        return len(self.starts)

    def scored_targets(self) -> NDArray[Any]:
        """The targets outside any context, each once."""
        if self.scored is None and self.lengths.sum() == len(self.targets):
            return self.targets
        bounds = np.stack([0 * self.lengths, self.lengths], 1) if self.scored is None else self.scored
        return np.concatenate([self.targets[first:end] for first, end in bounds + self.starts[:, None]])


def _single(values: ArrayLike) -> NDArray[Any]:
    array = np.ascontiguousarray(values)
    return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array


@dataclass(frozen=True)
class Data:
    train: Split
    valid: Split
    test: Split
    objective: Objective
    features: int  # what the task's encoder gives the network at each step
    tables: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # arrays that the encoder needs
    codebook: Mapping[str, Any] = field(default_factory=dict)  # vocabulary and scaling, saved as JSON with the weights
    notes: Sequence[str] = ()  # for the user: what was done with the data
    most_lookahead: int | None = None  # beyond this, a window's end would hide inputs that a stream has
    batch_size: int | None = None  # unless the card or the sweep gives one

    def __post_init__(self) -> None:
        for name, split in zip(SPLIT_NAMES, (self.train, self.valid, self.test), strict=True):
            if problem := self.objective.fault_in(split.scored_targets()) if len(split) else "it is empty":
                raise DlstmError(f"The {name} split cannot be used: {problem}.")

    def checksum(self) -> str:
        parts = (array for split in (self.train, self.valid, self.test) for array in vars(split).values())
        digest = hashlib.sha256()
        for array in {id(array): array for array in (*parts, *self.tables.values()) if array is not None}.values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def trivial_score(self) -> float:
        """The test score of the best constant answer for the training set."""
        return self.objective.trivial_score(self.train.scored_targets(), self.test.scored_targets())

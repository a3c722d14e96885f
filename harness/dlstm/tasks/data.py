"""A task's sequences."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dlstm.support.errors import NO_VALUE, DlstmError, SpecError
from dlstm.tasks.metrics import metric_for
from dlstm.tasks.metrics.base import Metric
from dlstm.tasks.objectives import Objective, WeightedClassification

SPLIT_NAMES = ("training", "validation", "test")


@dataclass(frozen=True)
class Split:
    """The training, validation or test sequences of a task. Make one with `of_arrays` or `of_sequences`.

    Each sequence is a range of two long arrays. Ranges may overlap, and no memory goes to padding.

    Args:
        inputs: Every step's input, shaped (steps, ...).
        targets: Every step's target, shaped (steps, ...).
        starts: The first step of each sequence.
        lengths: The length of each sequence.
        scored: The first and the end of the steps that count in each sequence, shaped (sequences, 2). The other steps
            are context. By default all count.

    Example:
        >>> import numpy as np
        >>> len(dlstm.Split.of_arrays(np.zeros((8, 20, 3)), np.zeros((8, 20))))
        8
    """

    inputs: NDArray[Any]
    targets: NDArray[Any]
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    scored: NDArray[np.int64] | None = None

    @classmethod
    def of_lengths(cls, inputs: NDArray[Any], targets: NDArray[Any], lengths: ArrayLike) -> Self:
        """A split whose sequences, of these lengths, lie end to end in `inputs` and `targets`."""
        sizes = np.asarray(lengths, np.int64)
        return cls(inputs, targets, sizes.cumsum() - sizes, sizes)

    @classmethod
    def of_arrays(cls, inputs: ArrayLike, targets: ArrayLike) -> Self:
        """A split of sequences of one length: inputs (sequences, time, ...) and targets (sequences, time)."""
        x, y = _in_single_precision(inputs), _in_single_precision(targets)
        if y.ndim < 2 or x.shape[:2] != y.shape[:2]:
            remedy = "give inputs (sequences, time, features) and targets (sequences, time)."
            raise SpecError("shapes", (x.shape, y.shape), remedy)
        count, time = y.shape[:2]
        steps = count * time
        return cls.of_lengths(x.reshape(steps, *x.shape[2:]), y.reshape(steps, *y.shape[2:]), np.full(count, time))

    @classmethod
    def of_sequences(cls, inputs: Sequence[ArrayLike], targets: Sequence[ArrayLike]) -> Self:
        """A split of sequences of any lengths: for each sequence, inputs (time, ...) and targets (time,)."""
        xs = [_in_single_precision(each) for each in inputs]
        ys = [_in_single_precision(each) for each in targets]
        if not xs or [len(x) for x in xs] != [len(y) for y in ys]:
            raise SpecError("targets", NO_VALUE, "give at least one sequence, and one target for each of its steps.")
        return cls.of_lengths(np.concatenate(xs), np.concatenate(ys), [len(y) for y in ys if len(y)])

    def __len__(self) -> int:
        return len(self.starts)

    def scored_targets(self) -> NDArray[Any]:
        """The targets outside any context, each once."""
        if self.scored is not None:
            ranges = self.scored + self.starts[:, None]
        elif self.lengths.sum() == len(self.targets):
            return self.targets
        else:
            ranges = np.stack([self.starts, self.starts + self.lengths], axis=1)
        return np.concatenate([self.targets[first:end] for first, end in ranges])


def _in_single_precision(values: ArrayLike) -> NDArray[Any]:
    array = np.ascontiguousarray(values)
    return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array


class EncoderData(Protocol):
    """The part of `Data` that an encoder may be built from. `dlstm predict` has it without the training data.

    Example:
        >>> import torch
        >>> class Projection(torch.nn.Linear):
        ...     def forward(self, inputs, lengths):
        ...         return super().forward(inputs)
        >>> def encoder(self, data: dlstm.EncoderData):  # a method of a task
        ...     return Projection(data.train.inputs.shape[-1], data.features)
    """

    @property
    def train(self) -> Split:
        """A split that shows the shape of the inputs. In `dlstm predict` it is the new file."""

    @property
    def objective(self) -> Objective:
        """The loss, and what the read-out's values mean."""

    @property
    def features(self) -> int:
        """The number of values that the encoder must give at each step."""

    @property
    def tables(self) -> Mapping[str, NDArray[Any]]:
        """The arrays that `load` or `read` provided for the encoder."""

    @property
    def codebook(self) -> Mapping[str, Any]:
        """The vocabulary and scaling that are saved with the weights."""


@dataclass(frozen=True)
class Data:
    """What a task's `load` returns: three splits, and how they are to be trained on.

    Args:
        train: The training split.
        valid: The validation split, on which every choice is made.
        test: The test split, which is only reported.
        objective: A `Classification` or a `Regression`.
        features: The number of values that the task's encoder gives the network at each step.
        tables: Arrays that the encoder needs.
        codebook: Vocabulary and scaling, which are saved as JSON with the weights. Its `classes` names the classes.
        notes: Lines that tell the user what was done with the data.
        most_lookahead: The longest lookahead that the windows allow, if a window's end hides later inputs.
        batch_size: The batch size, unless the card or the sweep gives one.
        metric_name: The metric, unless the task's option `metric` names one. By default it is the objective's own.

    Example:
        >>> import numpy as np
        >>> split = dlstm.Split.of_arrays(np.zeros((8, 20, 3)), np.ones((8, 20), int))
        >>> dlstm.Data(split, split, split, dlstm.Classification(2), features=3).metric.name
        'accuracy'
    """

    train: Split
    valid: Split
    test: Split
    objective: Objective
    features: int
    tables: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    codebook: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    most_lookahead: int | None = None
    batch_size: int | None = None
    metric_name: str | None = None

    def __post_init__(self) -> None:
        for name, split in zip(SPLIT_NAMES, self.splits, strict=True):
            problem = self.objective.fault_in(split.scored_targets()) if len(split) else "it is empty"
            if problem:
                raise DlstmError(f"The {name} split cannot be used: {problem}.")
        metric_for(self.objective, self.metric_name)  # refuses a name that does not suit the objective

    @property
    def splits(self) -> tuple[Split, Split, Split]:
        """The training, validation and test splits."""
        return self.train, self.valid, self.test

    @cached_property
    def metric(self) -> Metric[Any]:
        """The metric that scores every trial."""
        return metric_for(self.objective, self.metric_name)

    def checksum(self) -> str:
        """A SHA-256 that differs wherever the arrays, the class weights or the metric do."""
        arrays = [array for split in self.splits for array in vars(split).values() if array is not None]
        distinct = {id(array): array for array in (*arrays, *self.tables.values())}
        digest = hashlib.sha256()
        for array in distinct.values():
            digest.update(np.ascontiguousarray(array).data)
        if isinstance(self.objective, WeightedClassification):
            digest.update(np.array(self.objective.weights).data)
        if self.metric.name != self.objective.metric:
            digest.update(self.metric.name.encode())
        return digest.hexdigest()

    def trivial_score(self) -> float:
        """The test score of the training set's mean or commonest class, or for bpc of its class frequencies."""
        return self.metric.trivial_score(self.train.scored_targets(), self.test.scored_targets())

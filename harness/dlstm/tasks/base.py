"""What every task provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from numpy.typing import NDArray
from torch import nn

from dlstm.spec.fields import Options
from dlstm.support.errors import DlstmError
from dlstm.tasks.batches import Batch
from dlstm.tasks.data import Data, Split
from dlstm.tasks.layers import Unchanged


@dataclass(frozen=True)
class NewData:
    """A file that a trained model is to run on."""

    WINDOW: ClassVar = 200_000, 5000  # a longer series is run in parts of this size, with this much context

    split: Split
    # From an answer for each step and, for classes, its probability, to the text that the user gets.
    write: Callable[[Sequence[Any], Sequence[float] | None], str]
    tables: Mapping[str, NDArray[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Task(Options, ABC):
    """A task's annotated fields are its options. Only `load` is required."""

    @abstractmethod
    def load(self, base: Path) -> Data:
        """Read or make the data, once, on the driver. Relative paths start from `base`."""

    @classmethod
    def load_variants(cls, variants: Sequence[Self], base: Path) -> list[Data]:
        """The data of each of a sweep's variants of this task. A task overrides this if they can share work."""
        return [variant.load(base) for variant in variants]

    def encoder(self, data: Data) -> nn.Module:
        """A new module from (inputs, lengths) to (batch, time, `data.features`). Each trial trains its own."""
        return Unchanged()

    def for_training(self, batch: Batch, data: Data) -> Batch:
        """A training batch with any noise or masks drawn afresh."""
        return batch

    def read(self, path: Path, codebook: Mapping[str, Any]) -> NewData:
        """New data for `dlstm predict`, coded as the training data was."""
        raise DlstmError(f"The task {type(self).__name__} reads no files. Use `dlstm export`, and call the model.")

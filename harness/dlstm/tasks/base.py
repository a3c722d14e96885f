"""What every task provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from torch import nn

from dlstm.spec.fields import Options, choice, text
from dlstm.support.errors import DlstmError
from dlstm.tasks.batches import Batch
from dlstm.tasks.data import Data, EncoderData, Split
from dlstm.tasks.layers import Unchanged


@dataclass(frozen=True)
class NewData:
    """A file that a trained model is to run on, as a task's `read` returns it.

    Args:
        split: The file's sequences. Their targets are ignored.
        write: Makes the text that the user gets, from an answer for each step and, for classes, its probability.
        tables: Arrays that the encoder needs, as in `Data`.
        order: The place in the file of each of the split's steps, if they are in another order there.
        notes: Lines that tell the user what was done with the file.

    Example:
        >>> import numpy as np
        >>> split = dlstm.Split.of_arrays(np.zeros((1, 20, 3)), np.zeros((1, 20)))
        >>> new = dlstm.NewData(split, lambda answers, probabilities: " ".join(map(str, answers)))
    """

    WINDOW: ClassVar = 200_000, 5000  # a longer series is run in parts of this size, with this much context

    split: Split
    write: Callable[[Sequence[Any], Sequence[float] | None], str]
    tables: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    order: NDArray[np.int64] | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Task(Options, ABC):
    """A sequence problem. A subclass's annotated fields are its options, and it needs only `load`.

    Args:
        metric: The metric that scores every trial. By default it is the objective's own.
        class_weights: `balanced` makes every class add the same to the loss, and `none` weighs every step alike.

    Example:
        >>> import numpy as np
        >>> class Echo(dlstm.Task):
        ...     def load(self, base):
        ...         x = np.random.default_rng(0).normal(size=(3, 100, 20))
        ...         train, valid, test = (dlstm.Split.of_arrays(each[..., None], each > 0) for each in x)
        ...         return dlstm.Data(train, valid, test, dlstm.Classification(2), features=1)
    """

    metric: Annotated[str | None, text] = field(default=None, kw_only=True)
    class_weights: Annotated[str | None, choice("balanced", "none")] = field(default=None, kw_only=True)

    @abstractmethod
    def load(self, base: Path) -> Data:
        """The task's data. It is read or made once, on the driver. Relative paths start from `base`."""

    @classmethod
    def load_variants(cls, variants: Sequence[Self], base: Path) -> list[Data]:
        """The data of each of a sweep's variants of this task. A task overrides this if they can share work."""
        return [variant.load(base) for variant in variants]

    def encoder(self, data: EncoderData) -> nn.Module:
        """A new module from (inputs, lengths) to (batch, time, `data.features`). Each trial trains its own."""
        return Unchanged()

    def for_training(self, batch: Batch, data: Data) -> Batch:
        """A training batch with any noise or masks drawn afresh."""
        return batch

    def read(self, path: Path, codebook: Mapping[str, Any]) -> NewData:
        """New data for `dlstm predict`, coded as the training data was."""
        raise DlstmError(f"The task {type(self).__name__} reads no files. Use `dlstm export`, and call the model.")

"""The generated tasks: the filtered sine, and sequence reversal."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from dlstm.spec.fields import number, whole
from dlstm.support.memory import refuse_if_too_large
from dlstm.tasks.base import Task
from dlstm.tasks.data import Data, EncoderData, Split
from dlstm.tasks.layers import one_hot
from dlstm.tasks.objectives import Classification, Regression

_BYTES_A_STEP = 40  # with the temporaries of generating it


@dataclass(frozen=True)
class SyntheticTask(Task):
    """A task whose sequences are drawn at random."""

    length: Annotated[int, whole(1, 1_000_000)]
    samples: Annotated[int, whole(1, 10**9)]
    eval_samples: Annotated[int, whole(1, 10**9)]
    data_seed: Annotated[int, whole(0, 2**32)]

    @abstractmethod
    def _draw(self, generator: np.random.Generator, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The inputs and the targets of `count` sequences."""

    def _splits(self) -> list[Split]:
        """The training, validation and test splits. Each has its own generator, so its size changes no other."""
        counts = self.samples, self.eval_samples, self.eval_samples
        field = "samples" if self.samples >= self.eval_samples else "eval_samples"
        needed = sum(counts) * self.length * _BYTES_A_STEP
        refuse_if_too_large(field, getattr(self, field), needed, "Use fewer or shorter sequences.")
        generators = np.random.default_rng(self.data_seed).spawn(len(counts))
        drawn = (self._draw(generator, count) for generator, count in zip(generators, counts, strict=True))
        return [Split.of_arrays(inputs, targets) for inputs, targets in drawn]


@dataclass(frozen=True)
class Sine(SyntheticTask):
    """The filtered sine: y[t] = sin(gamma * sum of w[j] * x[t + j], for j from 1 - past to future)."""

    past: Annotated[int, whole(1, 100_000)]
    future: Annotated[int, whole(0, 100_000)]
    gamma: Annotated[float, number(0, 1e6, above=True)]

    def taps(self) -> NDArray[np.float64]:
        """The filter w, from the earliest step to the latest. One filter serves all splits."""
        return np.random.default_rng(self.data_seed).random(self.past + self.future)

    def load(self, base: Path) -> Data:
        """Uniform random sequences x, with their targets y."""
        train, valid, test = self._splits()
        return Data(train, valid, test, Regression.standardising(train.targets), features=1)

    def _draw(self, generator: np.random.Generator, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        x = generator.random((count, self.length), np.float32)
        filtered = np.zeros(x.shape)
        for shift, tap in enumerate(self.taps(), 1 - self.past):
            # x is 0 outside the sequence, so a tap adds only to the steps t for which t + shift is inside.
            first = max(-shift, 0)
            end = min(self.length - shift, self.length)
            if first < end:
                filtered[:, first:end] += tap * x[:, first + shift : end + shift]
        return x[..., None], np.sin(self.gamma * filtered).astype(np.float32)


@dataclass(frozen=True)
class Reversal(SyntheticTask):
    """Sequence reversal: the target at t is the symbol at length - 1 - t."""

    vocabulary: Annotated[int, whole(2, 100_000)]

    def load(self, base: Path) -> Data:
        """Uniform random sequences of symbols, with their reverses as targets."""
        train, valid, test = self._splits()
        return Data(train, valid, test, Classification(self.vocabulary), self.vocabulary, codebook={"kind": "symbols"})

    def encoder(self, data: EncoderData) -> nn.Module:
        """A module that gives each symbol as a one-hot vector."""
        return _OneHot(self.vocabulary)

    def _draw(self, generator: np.random.Generator, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        symbols = generator.integers(self.vocabulary, size=(count, self.length))
        return symbols, symbols[:, ::-1].copy()


class _OneHot(nn.Module):
    def __init__(self, symbols: int) -> None:
        super().__init__()
        self.symbols = symbols

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        return one_hot(inputs, self.symbols)

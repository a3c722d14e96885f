"""Sequence reversal: the target at t is the symbol at length - 1 - t."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from dlstm.spec.fields import whole
from dlstm.tasks.data import Data
from dlstm.tasks.layers import one_hot
from dlstm.tasks.objectives import Classification
from dlstm.tasks.synthetic import SyntheticTask


class _OneHot(nn.Module):
    def __init__(self, symbols: int) -> None:
        super().__init__()
        self.symbols = symbols

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        return one_hot(inputs, self.symbols)


@dataclass(frozen=True)
class Reversal(SyntheticTask):
    vocabulary: Annotated[int, whole(2, 100_000)]

    def load(self, base: Path) -> Data:
        def draw(generator: np.random.Generator, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
            symbols = generator.integers(self.vocabulary, size=(count, self.length))
            return symbols, symbols[:, ::-1].copy()

        train, valid, test = self.splits(draw)
        return Data(train, valid, test, Classification(self.vocabulary), self.vocabulary, codebook={"kind": "symbols"})

    def encoder(self, data: Data) -> nn.Module:
        return _OneHot(self.vocabulary)

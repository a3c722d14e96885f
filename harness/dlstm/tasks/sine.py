"""The filtered sine: y[t] = sin(gamma * sum of w[j] * x[t + j], for j from 1 - past to future)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from dlstm.spec.fields import number, whole
from dlstm.tasks.data import Data
from dlstm.tasks.objectives import Regression
from dlstm.tasks.synthetic import SyntheticTask


@dataclass(frozen=True)
class Sine(SyntheticTask):
    past: Annotated[int, whole(1, 100_000)]
    future: Annotated[int, whole(0, 100_000)]
    gamma: Annotated[float, number(0, 1e6, above=True)]

    def taps(self) -> NDArray[np.float64]:
        """w, from the earliest step to the latest. One w serves all splits."""
        return np.random.default_rng(self.data_seed).random(self.past + self.future)

    def load(self, base: Path) -> Data:
        def draw(generator: np.random.Generator, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
            x = generator.random((count, self.length), np.float32)
            filtered = np.zeros(x.shape)
            for shift, tap in enumerate(self.taps(), 1 - self.past):
                if (inside := self.length - abs(shift)) > 0:  # x is 0 outside the sequence
                    filtered[:, max(-shift, 0) :][:, :inside] += tap * x[:, max(shift, 0) :][:, :inside]
            return x[..., None], np.sin(self.gamma * filtered).astype(np.float32)

        train, valid, test = self.splits(draw)
        return Data(train, valid, test, Regression.standardising(train.targets), features=1)

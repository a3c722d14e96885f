"""What every task provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from dlstm.spec.fields import Options
from dlstm.tasks.data import Data


class _Unchanged(nn.Module):
    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        return inputs


@dataclass(frozen=True)
class Task(Options, ABC):
    """A task's fields are its options. Their defaults are in its card."""

    @abstractmethod
    def load(self, base: Path) -> Data:
        """Read or make the data, once, on the driver. Relative paths start from `base`."""

    def encoder(self, data: Data) -> nn.Module:
        """A new module from (inputs, lengths) to (batch, time, `data.features`). Each trial trains its own."""
        return _Unchanged()

"""The table task and its encoder. Reading a table needs polars, so it is imported late: a worker never needs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn

from dlstm.tasks.base import NewData
from dlstm.tasks.data import Data, EncoderData
from dlstm.tasks.table.cells import with_one_hot_categories
from dlstm.tasks.table.options import TableOptions


@dataclass(frozen=True)
class Table(TableOptions):
    """Predict one column of a table from the others."""

    def load(self, base: Path) -> Data:
        """The table's rows as three splits."""
        return self.load_variants([self], base)[0]

    @classmethod
    def load_variants(cls, variants: Sequence[Self], base: Path) -> list[Data]:
        """The data of each variant. A file is read once, and no variant's target is by default another's input."""
        from dlstm.tasks.table.loading import load_tables

        return load_tables(variants, base)

    def encoder(self, data: EncoderData) -> nn.Module:
        """The module that turns categories into one-hot vectors."""
        return _OneHotCategories(data.codebook["columns"])

    def read(self, path: Path, codebook: Mapping[str, Any]) -> NewData:
        """A new table, coded as the training table was."""
        from dlstm.tasks.table.new_rows import read_new_rows

        return read_new_rows(self, path, codebook)


class _OneHotCategories(nn.Module):
    """The data holds one number for each column, which for a category is its index."""

    def __init__(self, codes: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        self.codes = codes

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        return with_one_hot_categories(inputs, self.codes)

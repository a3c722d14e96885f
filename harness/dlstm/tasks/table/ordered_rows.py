"""A table's rows in the order in which the network reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from torch import Tensor

from dlstm.tasks.table.cells import category_key
from dlstm.tasks.table.columns import TableColumn
from dlstm.tasks.table.timeline import Arrangement, TimeRule


@dataclass(frozen=True)
class OrderedRows:
    """A table's rows as the network reads them: each sequence's together, in time order, and cut at long gaps."""

    arrangement: Arrangement
    rule: TimeRule | None  # None: the table has no times

    def __len__(self) -> int:
        return len(self.arrangement.starts_sequence)

    @property
    def order(self) -> NDArray[np.int64] | None:
        """The file's row at each place, or None if the rows are in the file's order."""
        return None if self.arrangement.order is None else self.arrangement.order.numpy()

    @cached_property
    def starts_series(self) -> Tensor:
        """Whether each row starts a sequence or follows a long gap."""
        return self.arrangement.starts_series(self.rule)

    @cached_property
    def sequence_starts(self) -> NDArray[np.int64]:
        """The place of each sequence's first row."""
        return np.flatnonzero(self.arrangement.starts_sequence.numpy())

    @cached_property
    def series_starts(self) -> NDArray[np.int64]:
        """The place of each row that starts a sequence or follows a long gap."""
        return np.flatnonzero(self.starts_series.numpy())

    @cached_property
    def repeats(self) -> int:
        """How many rows have the time of the row before them."""
        return 0 if self.arrangement.times is None else int((self.arrangement.steps().numpy() == 0).sum())

    @cached_property
    def longest_step(self) -> float:
        """The longest time between two rows of a sequence."""
        return 0.0 if self.arrangement.times is None else float(np.nanmax(self.arrangement.steps().numpy(), initial=0))

    def of(self, column: TableColumn) -> pl.Series:
        """A column's values in this order. Each category has its commonest spelling."""
        values = column.values if self.order is None else column.values.gather(self.order)
        return values if column.kind == "number" else _in_one_spelling(values)

    def file_rows(self, places: Sequence[int] | NDArray[Any]) -> list[int]:
        """The numbers in the file, from 1, of the rows at these places."""
        return sorted(int(place if self.order is None else self.order[place]) + 1 for place in places)

    def notes(self) -> list[str]:
        """What was done about the order and the gaps, if anything was."""
        if self.rule is None:
            return []
        notes = []
        columns = " and ".join(self.rule.columns)
        if self.arrangement.how == "reversed":
            notes.append(f"order: the file runs newest first by {columns}, so its rows were reversed")
        elif self.arrangement.how == "sorted":
            notes.append(f"order: the rows were sorted by {columns}")
        gaps = np.setdiff1d(self.series_starts, self.sequence_starts)
        if len(gaps):
            longest = f"{self.rule.gap_threshold:g}"
            if self.rule.kind != "number":
                longest = str(timedelta(seconds=self.rule.gap_threshold))
            notes.append(
                f"gaps: {columns} jumps by more than {longest} at {len(gaps):,} of the rows, first at row "
                f"{self.file_rows(gaps[:1])[0]:,}. No window or stream crosses these gaps"
            )
        return notes


def _in_one_spelling(labels: pl.Series) -> pl.Series:
    counts = labels.drop_nulls().cast(pl.Categorical).alias("label").value_counts().cast({"label": pl.String})
    spellings = counts.sort("count", "label")["label"].to_list()
    commonest = {category_key(label): label for label in spellings}
    if len(commonest) == len(spellings):
        return labels
    usual = [commonest[category_key(label)] for label in spellings]
    return labels.cast(pl.String).replace(spellings, usual).cast(pl.Categorical)

"""A model whose sequences are the rows of a table."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dlstm.tasks.table.cells import CellReader, ColumnCoder, with_one_hot_categories
from dlstm.tasks.table.timeline import TimeRule, arrange, is_long_gap, read_time
from dlstm.trained.standalone.base import NumbersModel, StepEncoder

TableRow = Mapping[str, Any]


class TableModel(NumbersModel):
    """A model whose sequences are lists of rows, each a dict by column name.

    If the rows have the training table's time or sequence column, they are ordered and cut as that table was. The
    answers are in the rows' own order.
    """

    def states(self, items: Sequence[TableRow]) -> Tensor:
        """What the network gives the read-out for each row."""
        rule = self._time_rule(items[0])
        times = None if rule is None else self._times(items, rule)
        numbers: dict[str | None, int] = {}
        sequences = torch.tensor([numbers.setdefault(self._sequence(row), len(numbers)) for row in items])
        arrangement = arrange(len(items), sequences, times, rule)
        if rule is not None and arrangement.is_ambiguous(rule):
            raise ValueError(f"The rows are not in the order of {rule.columns[0]}, and some times repeat. Sort them.")

        order = torch.arange(len(items)) if arrangement.order is None else arrangement.order
        starts = arrangement.starts_series(rule)
        features = self._features([items[place] for place in order.tolist()], starts, self._new_coders())
        series = features.tensor_split(starts.nonzero()[1:, 0].tolist())
        return torch.cat([self.network(each) for each in series])[order.argsort()]

    def step_encoder(self) -> StepEncoder:
        """What encodes the rows of one stream. A long gap, or another sequence, starts a new series."""
        coders = self._new_coders()
        last_time = torch.tensor([math.nan], dtype=torch.float64)
        last_sequence = None

        def encode(row: TableRow) -> tuple[Tensor, bool]:
            nonlocal last_time, last_sequence
            starts_series = self._sequence(row) != last_sequence
            last_sequence = self._sequence(row)
            rule = self._time_rule(row)
            if rule is not None:
                time = self._times([row], rule)
                starts_series = starts_series or bool(is_long_gap(last_time, time, rule))
                last_time = last_time if time.isnan() else time
            return self._features([row], torch.tensor([starts_series]), coders)[0], starts_series

        return encode

    @cached_property
    def _cell_reader(self) -> CellReader:
        return CellReader(self.codebook["missing"], self.codebook.get("decimal"))

    def _new_coders(self) -> list[ColumnCoder]:
        return [ColumnCoder(code, self._cell_reader) for code in self.codebook["columns"]]

    def _features(self, rows: Sequence[TableRow], starts: Tensor, coders: Sequence[ColumnCoder]) -> Tensor:
        columns = []
        for coder in coders:
            values = [coder.value(row[coder.code["name"]]) for row in rows]
            columns.append(coder.inputs(torch.tensor(values, dtype=torch.float64), starts))
        return with_one_hot_categories(torch.stack(columns, dim=1), self.codebook["columns"])

    def _sequence(self, row: TableRow) -> str | None:
        return self._cell_reader.label(row.get(self.codebook.get("sequence") or ""))

    def _time_rule(self, row: TableRow) -> TimeRule | None:
        saved = self.codebook.get("time")
        return TimeRule(**saved) if saved and all(name in row for name in saved["columns"]) else None

    def _times(self, rows: Sequence[TableRow], rule: TimeRule) -> Tensor:
        def read(value: Any) -> float:
            if hasattr(value, "total_seconds"):
                return value.total_seconds() * 1e6
            return self._cell_reader.number(value) if rule.kind == "number" else read_time(str(value), rule.day_first)

        return torch.tensor([sum(read(row[name]) for name in rule.columns) for row in rows], dtype=torch.float64)

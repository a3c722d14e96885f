"""A model whose sequences are the rows of a table."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dlstm.tasks.table.cells import CellReader, ColumnCoder, with_one_hot_categories
from dlstm.tasks.table.dates import DATE_ORDERS, read_time
from dlstm.tasks.table.timeline import TimeRule, arrange, in_unit_of, is_long_gap, join_times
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
            raise ValueError(f"The rows are not in the order of {rule.columns[0]}, and may mix series. Sort them.")
        if rule is not None and arrangement.is_mostly_gaps(rule):
            problem = "Most rows are much further apart in time than those that the model was trained on."
            raise ValueError(f"{problem} Give rows at the same rate, or leave out {rule.columns[0]}.")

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
        name = self.codebook.get("sequence")
        return None if name is None else self._cell_reader.label(row.get(_as_spelled_in(row, name)))

    def _time_rule(self, row: TableRow) -> TimeRule | None:
        if not self.codebook.get("time"):
            return None
        rule = TimeRule(**self.codebook["time"])
        columns = [_as_spelled_in(row, name) for name in rule.columns]
        return rule._replace(columns=columns) if all(name in row for name in columns) else None

    def _times(self, rows: Sequence[TableRow], rule: TimeRule) -> Tensor:
        return join_times([self._read_times([row[name] for row in rows], rule) for name in rule.columns], rule)

    def _read_times(self, cells: Sequence[Any], rule: TimeRule) -> Tensor:
        """One column of times, as dates if it holds any, and else as numbers."""
        if hasattr(cells[0], "total_seconds"):
            return torch.tensor([cell.total_seconds() * 1e6 for cell in cells], dtype=torch.float64)
        if rule.kind != "number" or rule.day is not None:
            dates = _read_dates([str(cell) for cell in cells], rule.date_order)
            if 2 * dates.isnan().sum() < len(dates):
                return in_unit_of(rule, dates, "date")
        numbers = torch.tensor([self._cell_reader.number(cell) for cell in cells], dtype=torch.float64)
        return in_unit_of(rule, numbers, "number")


def _as_spelled_in(row: TableRow, name: str) -> str:
    """A column's name in the letter case that the row uses."""
    if name in row:
        return name
    return next((key for key in row if str(key).strip().casefold() == name.casefold()), name)


def _read_dates(texts: Sequence[str], trained_order: str | None) -> Tensor:
    """Dates in the order that fits the most of them. Where several do, it is the order of the training table."""
    readings = {
        order: torch.tensor([read_time(text, order) for text in texts], dtype=torch.float64) for order in DATE_ORDERS
    }
    fewest_unread = min(int(times.isnan().sum()) for times in readings.values())
    fitting = {order: times for order, times in readings.items() if times.isnan().sum() == fewest_unread}
    if trained_order in fitting:
        return fitting[trained_order]
    first, *others = fitting.values()
    if not all(first.nan_to_num().equal(times.nan_to_num()) for times in others):
        raise ValueError(f"The day and the month of {texts[0]!r} could be swapped. Write it as in 2021-03-01 14:30.")
    return first

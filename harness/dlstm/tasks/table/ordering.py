"""Choosing the column that orders a table's rows, and refusing a table whose order is unclear."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlstm.support.errors import NO_VALUE, SpecError
from dlstm.tasks.table.advice import both_spellings, set_argument
from dlstm.tasks.table.cells import category_key
from dlstm.tasks.table.columns import TableColumn
from dlstm.tasks.table.interleaving import refuse_mixed_series
from dlstm.tasks.table.options import FILE_ORDER
from dlstm.tasks.table.reading import ReadTable
from dlstm.tasks.table.time_columns import TimeColumn, length_of_a_day
from dlstm.tasks.table.timeline import Arrangement, TimeRule, arrange, is_weekend

_LONG_GAP = 20  # times the usual step
_LEAST_WITH_A_TIME = 0.9  # of the rows
_KEEP_ORDER = f"set {both_spellings('time', FILE_ORDER)} to keep the file's order"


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
            longest = f"{self.rule.longest_step:g}"
            if self.rule.kind != "number":
                longest = str(timedelta(seconds=self.rule.longest_step))
            notes.append(
                f"gaps: {columns} jumps by more than {longest} at {len(gaps):,} of the rows, first at row "
                f"{self.file_rows(gaps[:1])[0]:,}. No window or stream crosses these gaps"
            )
        return notes


def order_for_training(table: ReadTable, sequence: TableColumn | None, time: str | None, target: str) -> OrderedRows:
    """The rows in the order of the column `time`, or by default of the column that holds dates or times."""
    sequences = _sequence_numbers(table, sequence)
    used = {target} if sequence is None else {target, sequence.name}
    if time != FILE_ORDER:
        columns = [column for name, column in table.time_columns.items() if name not in used]
        found = (
            _by_default_time(table, columns, sequences)
            if time is None
            else _by_named_time(table, columns, time, sequences)
        )
        if found is not None:
            _refuse_unclear_order(table, found, used)
            return OrderedRows(found.arrangement, _with_gaps(found))
    return OrderedRows(arrange(table.rows, sequences, None, None), None)


def order_for_prediction(table: ReadTable, sequence: TableColumn | None, rule: TimeRule | None) -> OrderedRows:
    """New rows, ordered and cut by the rule of the training table. `rule.columns` are as the new file spells them."""
    sequences = _sequence_numbers(table, sequence)
    if rule is None:
        return OrderedRows(arrange(table.rows, sequences, None, None), None)
    times = torch.zeros(table.rows, dtype=torch.float64)
    for column in (table.time_columns[name] for name in rule.columns):
        readings = _readings(column)
        times += readings.get(rule.day_first, next(iter(readings.values())))
    found = OrderedRows(arrange(table.rows, sequences, times, rule), rule)
    if found.arrangement.times is not None:
        _refuse_unclear_order(table, found, [] if sequence is None else [sequence.name])
    return found


def _sequence_numbers(table: ReadTable, sequence: TableColumn | None) -> Tensor | None:
    if sequence is None:
        return None
    labels = sequence.values
    if labels.has_nulls():
        lacks_only_this = pl.repeat(False, len(labels), eager=True)
        for column in (each for each in table.columns.values() if each.kind != "unusable"):
            lacks_only_this |= labels.is_null() & column.values.is_not_null()
        if lacks_only_this.any() or not labels.count():
            row = lacks_only_this.arg_max() or 0
            raise SpecError("sequence", sequence.name, f"is empty in row {row + 1:,}. Give every row its sequence.")
        labels = labels.forward_fill().backward_fill()  # a row without any value stays with its neighbour
    known = pl.Enum(labels.unique(maintain_order=True).cast(pl.String))
    return torch.from_numpy(labels.cast(known).to_physical().cast(pl.Int64).to_numpy(writable=True))


def _by_named_time(
    table: ReadTable, columns: Sequence[TimeColumn], name: str, sequences: Tensor | None
) -> OrderedRows | None:
    if name not in (column.name for column in columns):
        raise SpecError("time", name, "is the target or the sequence's name. Name the column that orders the rows.")
    return _best(list(_orders(table.time_columns[name], columns, table.rows, sequences, is_chosen=True)))


def _by_default_time(table: ReadTable, columns: Sequence[TimeColumn], sequences: Tensor | None) -> OrderedRows | None:
    for kind in "date", "clock", "number":
        found = []
        for column in (column for column in columns if column.kind == kind):
            best = _best(list(_orders(column, columns, table.rows, sequences, is_chosen=False)))
            # Only the calendar is reason enough to sort by. An unordered `time` of 3:45 is more likely a duration.
            if best is not None and (best.arrangement.how != "sorted" or _rule(best).day is not None):
                found.append(best)
        monotonic = [each for each in found if each.arrangement.how != "sorted"]
        if len({each.arrangement.how for each in monotonic}) == 1:
            return min(monotonic, key=lambda each: each.repeats)
        if len(found) == 1:
            return found[0]
        if found:
            names = ", ".join(_rule(each).columns[0] for each in found)
            problem = f"the columns {names} put the rows in different orders."
            remedy = f"Name the one that is the time of a row ({set_argument('time', 'COLUMN')})"
            raise SpecError("time", NO_VALUE, f"{problem} {remedy}, or {_KEEP_ORDER}.")
    for column in columns:
        if column.counts_down:
            problem = f"column {column.name} counts down, so the file may run newest first."
            remedy = f"Set {both_spellings('time', column.name)} to reverse it"
            raise SpecError("time", NO_VALUE, f"{problem} {remedy}, or {_KEEP_ORDER}.")
    return None


def _orders(
    column: TimeColumn, columns: Sequence[TimeColumn], rows: int, sequences: Tensor | None, is_chosen: bool
) -> Iterator[OrderedRows]:
    """The rows under each way to read a column: day or month first, and with or without a column of times of day."""
    if not is_chosen and column.first_unreadable is None and _share_with_a_time(column) < _LEAST_WITH_A_TIME:
        return  # such as the date of a rare event
    for day_first, times in _readings(column).items():
        assert column.kind in ("date", "clock", "number")
        rule = TimeRule([column.name], column.kind, day_first, length_of_a_day(column.kind, times), is_chosen)
        alone = OrderedRows(arrange(rows, sequences, times, rule), rule)
        yield alone
        if column.kind == "date" and alone.repeats:
            for clock in (each for each in columns if each.kind == "clock"):
                both = rule._replace(columns=[column.name, clock.name])
                yield OrderedRows(arrange(rows, sequences, times + clock.readings[True], both), both)


def _best(orders: Sequence[OrderedRows]) -> OrderedRows | None:
    """The reading under which time runs one way, repeats least and has the shortest gaps. None if it never moves."""
    moving = [each for each in orders if each.longest_step > 0]
    return min(
        moving, key=lambda each: (each.arrangement.how == "sorted", each.repeats, each.longest_step), default=None
    )


def _readings(column: TimeColumn) -> dict[bool, Tensor]:
    is_readable = column.kind not in (None, "other")
    if is_readable and (column.first_unreadable is None or _share_with_a_time(column) >= _LEAST_WITH_A_TIME):
        return column.readings
    problem = "holds no dates, times or numbers."
    if column.first_unreadable is not None:
        problem = "its row {:,} has {!r}, which is no time.".format(*column.first_unreadable)
    raise SpecError("time", column.name, f"{problem} Write times as in 2021-03-01 14:30, or {_KEEP_ORDER}.")


def _share_with_a_time(column: TimeColumn) -> float:
    return max(1 - int(np.isnan(times.numpy()).sum()) / len(times) for times in column.readings.values())


def _refuse_unclear_order(table: ReadTable, rows: OrderedRows, used: Collection[str]) -> None:
    rule = _rule(rows)
    if rows.repeats or rows.arrangement.how == "sorted":
        refuse_mixed_series(table, rows.arrangement, [*used, *rule.columns])
    if rows.arrangement.is_ambiguous(rule):
        first = int((rows.arrangement.steps() == 0).nonzero()[0])
        one, other = rows.file_rows([first, first + 1])
        raise SpecError(
            "time",
            NO_VALUE,
            f"the rows are not in the order of {rule.columns[0]}, and some have the same time, as rows {one:,} and "
            f"{other:,} do. If they are several series, name the column that tells them apart as `sequence` "
            f"({set_argument('sequence', 'COLUMN')}). "
            f"Otherwise set {both_spellings('time', rule.columns[0])} to sort them, or {_KEEP_ORDER}.",
        )


def _with_gaps(rows: OrderedRows) -> TimeRule:
    """The rule with the longest step that is no gap, learned from the steps between the rows."""
    rule, times = _rule(rows), rows.arrangement.times
    assert times is not None
    steps = rows.arrangement.steps()
    forward = steps.numpy()[steps.numpy() > 0]
    usual = float(np.quantile(forward, 0.75, method="lower", overwrite_input=True))
    rule = rule._replace(longest_step=_LONG_GAP * usual)
    if rule.day is None or usual < rule.day / 1440:  # faster data comes in recordings, whatever the day of the week
        return rule
    [long] = (steps > rule.longest_step).nonzero(as_tuple=True)
    weekends = is_weekend(times[long] / rule.day, times[long + 1] / rule.day).sum()
    nights = (steps[long] < rule.day).sum()
    return rule._replace(skips_weekends=bool(weekends >= nights))  # where each night is a gap, so is a weekend


def _rule(rows: OrderedRows) -> TimeRule:
    assert rows.rule is not None
    return rows.rule


def _in_one_spelling(labels: pl.Series) -> pl.Series:
    counts = labels.drop_nulls().cast(pl.Categorical).alias("label").value_counts().cast({"label": pl.String})
    spellings = counts.sort("count", "label")["label"].to_list()
    commonest = {category_key(label): label for label in spellings}
    if len(commonest) == len(spellings):
        return labels
    usual = [commonest[category_key(label)] for label in spellings]
    return labels.cast(pl.String).replace(spellings, usual).cast(pl.Categorical)

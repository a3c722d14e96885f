"""Choosing the column that orders a table's rows, and refusing a table whose order is unclear."""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

import numpy as np
import polars as pl
import torch
from torch import Tensor

from dlstm.support.errors import NO_VALUE, SpecError
from dlstm.tasks.table.advice import both_spellings, set_argument
from dlstm.tasks.table.columns import TableColumn
from dlstm.tasks.table.dates import DAY
from dlstm.tasks.table.interleaving import refuse_mixed_series, refuse_series_taking_turns
from dlstm.tasks.table.options import FILE_ORDER
from dlstm.tasks.table.ordered_rows import OrderedRows
from dlstm.tasks.table.reading import ReadTable
from dlstm.tasks.table.time_columns import CALENDAR_PARTS, TimeColumn
from dlstm.tasks.table.timeline import TimeRule, arrange, in_unit_of, is_weekend, join_times, length_of_a_day

_LONG_GAP = 20  # times the usual step
_LEAST_WITH_A_TIME = 0.9  # of the rows
_KEEP_ORDER = f"set {both_spellings('time', FILE_ORDER)} to keep the file's order"


def order_for_training(table: ReadTable, sequence: TableColumn | None, time: str | None, target: str) -> OrderedRows:
    """The rows in the order of the column `time`, or by default of the column that holds dates or times."""
    sequences = _sequence_numbers(table, sequence)
    used = {target} if sequence is None else {target, sequence.name}
    in_file_order = OrderedRows(arrange(table.rows, sequences, None, None), None)
    if time == FILE_ORDER:
        return in_file_order
    columns = [column for name, column in table.time_columns.items() if name not in used]
    if time is None:
        found = _by_default_time(table, columns, sequences, used)
    else:
        found = _by_named_time(table, columns, time, sequences)
    if found is not None:
        _refuse_unclear_order(table, found, used)
    if time is None and sequence is None:
        refuse_series_taking_turns(table, used)
    return in_file_order if found is None else OrderedRows(found.arrangement, _learn_gap_rule(found))


def order_for_prediction(table: ReadTable, sequence: TableColumn | None, rule: TimeRule) -> OrderedRows:
    """New rows, ordered and cut by the rule of the training table. `rule.columns` are as the new file spells them."""
    sequences = _sequence_numbers(table, sequence)
    first, *others = (table.time_columns[name] for name in rule.columns)
    readings = _readings(first)
    if rule.date_order in readings:  # where the training table's date order fits, no other is tried
        readings = {rule.date_order: readings[rule.date_order]}
    orders = []
    for times in readings.values():
        joined = join_times([in_unit_of(rule, times, str(first.kind)), *map(_first_reading, others)], rule)
        orders.append(OrderedRows(arrange(table.rows, sequences, joined, rule), rule))
    found = _best(orders) or orders[0]
    if found.arrangement.times is not None:
        _refuse_unclear_order(table, found, [] if sequence is None else [sequence.name])
    if found.arrangement.is_mostly_gaps(rule):
        problem = "most rows are much further apart in time than those that the model was trained on."
        raise SpecError("time", first.name, f"{problem} Give rows at the same rate, or {_KEEP_ORDER}.")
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


def _by_default_time(
    table: ReadTable, columns: Sequence[TimeColumn], sequences: Tensor | None, used: Collection[str]
) -> OrderedRows | None:
    doubtful = []  # unordered, and perhaps not the time of the row: a birthday, or a duration such as 3:45
    for kind in "date", "clock", "number":
        found = []
        for column in (column for column in columns if column.kind == kind):
            best = _best(list(_orders(column, columns, table.rows, sequences, is_chosen=False)))
            if best is None:
                continue
            is_surely_time = column.is_named_as_time and _rule(best).day is not None
            if best.arrangement.how != "sorted" or is_surely_time:
                found.append(best)
            else:
                doubtful.append(best)
        if found:
            return _only_order(found)
    for each in doubtful:
        name = _rule(each).columns[0]
        refuse_mixed_series(table, each.arrangement, [*used, *_rule(each).columns])
        if _rule(each).day is not None:
            remedy = f"If it is the time of a row, set {both_spellings('time', name)} to sort by it. Otherwise"
            raise SpecError("time", NO_VALUE, f"the rows are not in the order of {name}. {remedy} {_KEEP_ORDER}.")
    for column in columns:
        if column.counts_down:
            problem = f"column {column.name} counts down, so the file may run newest first."
            remedy = f"Set {both_spellings('time', column.name)} to reverse it"
            raise SpecError("time", NO_VALUE, f"{problem} {remedy}, or {_KEEP_ORDER}.")
    return None


def _only_order(found: Sequence[OrderedRows]) -> OrderedRows:
    """The order that several columns of times agree on. Those that run one way outrank those that need sorting."""
    monotonic = [each for each in found if each.arrangement.how != "sorted"]
    all_run_the_same_way = len({each.arrangement.how for each in monotonic}) == 1
    if all_run_the_same_way:
        return min(monotonic, key=lambda each: each.repeats)
    if len(found) == 1:
        return found[0]
    names = ", ".join(_rule(each).columns[0] for each in found)
    problem = f"the columns {names} put the rows in different orders."
    remedy = f"Name the one that is the time of a row ({set_argument('time', 'COLUMN')})"
    raise SpecError("time", NO_VALUE, f"{problem} {remedy}, or {_KEEP_ORDER}.")


def _orders(
    column: TimeColumn, columns: Sequence[TimeColumn], rows: int, sequences: Tensor | None, is_chosen: bool
) -> Iterator[OrderedRows]:
    """The rows under each way to read a column: in each date order, and with or without the columns that refine it."""

    def ordered(rule: TimeRule, times: Tensor, finer: Sequence[TimeColumn]) -> OrderedRows:
        if finer:
            parts = [each.calendar_part or str(each.kind) for each in (column, *finer)]
            rule = rule._replace(columns=[each.name for each in (column, *finer)], parts=parts)
            times = join_times([times, *map(_first_reading, finer)], rule)
        return OrderedRows(arrange(rows, sequences, times, rule), rule)

    month_and_finer = _parts_from("month", columns)
    if column.calendar_part == "year" and month_and_finer:
        yield ordered(TimeRule([], "date", day=DAY, is_chosen=is_chosen), _first_reading(column), month_and_finer)
        return
    is_mostly_empty = column.first_unreadable is None and _share_with_a_time(column) < _LEAST_WITH_A_TIME
    if not is_chosen and (is_mostly_empty or column.calendar_part):
        return  # such as the date of a rare event, or an hour without its date
    for date_order, times in _readings(column).items():
        assert column.kind in ("date", "clock", "number")
        rule = TimeRule([column.name], column.kind, date_order, length_of_a_day(column.kind, times), is_chosen)
        alone = ordered(rule, times, [])
        refined = []
        if column.kind == "date" and alone.repeats:
            times_of_day = [*([each] for each in columns if each.kind == "clock"), _parts_from("hour", columns)]
            refined = [ordered(rule, times, finer) for finer in times_of_day if finer]
        yield from refined
        # Days may be listed newest first, and the hours of each oldest first.
        if alone.arrangement.how == "kept" or all(each.repeats for each in refined):
            yield alone


def _parts_from(coarsest: str, columns: Sequence[TimeColumn]) -> list[TimeColumn]:
    """The columns of this part of a date and of each finer one, up to the first that the table lacks."""
    by_part = {column.calendar_part: column for column in columns}
    wanted = CALENDAR_PARTS[CALENDAR_PARTS.index(coarsest) :]
    return [by_part[part] for part in takewhile(by_part.__contains__, wanted)]


def _best(orders: Sequence[OrderedRows]) -> OrderedRows | None:
    """The reading under which time runs one way, repeats least and has the shortest gaps. None if it never moves."""
    moving = [each for each in orders if each.longest_step > 0]
    return min(
        moving, key=lambda each: (each.arrangement.how == "sorted", each.repeats, each.longest_step), default=None
    )


def _first_reading(column: TimeColumn) -> Tensor:
    return next(iter(_readings(column).values()))


def _readings(column: TimeColumn) -> dict[str | None, Tensor]:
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
        cause = "long runs of them cover the same times, as after a clock is reset"
        if rows.repeats:
            first = int((rows.arrangement.steps() == 0).nonzero()[0])
            cause = "some have the same time, as rows {:,} and {:,} do".format(*rows.file_rows([first, first + 1]))
        raise SpecError(
            "time",
            NO_VALUE,
            f"the rows are not in the order of {rule.columns[0]}, and {cause}. "
            f"If they are several series, name the column that tells them apart as `sequence` "
            f"({set_argument('sequence', 'COLUMN')}). "
            f"Otherwise set {both_spellings('time', rule.columns[0])} to sort them, or {_KEEP_ORDER}.",
        )


def _learn_gap_rule(rows: OrderedRows) -> TimeRule:
    """The rule with the longest step that is no gap, learned from the steps between the rows."""
    rule, times = _rule(rows), rows.arrangement.times
    assert times is not None
    steps = rows.arrangement.steps()
    forward = steps.numpy()[steps.numpy() > 0]
    usual = float(np.quantile(forward, 0.75, method="lower", overwrite_input=True))
    rule = rule._replace(gap_threshold=_LONG_GAP * usual)
    if rule.day is None:
        return rule
    one_minute = rule.day / (24 * 60)
    if usual < one_minute:  # such data comes in recordings, whatever the day of the week
        return rule
    [long] = (steps > rule.gap_threshold).nonzero(as_tuple=True)
    weekends = is_weekend(times[long] / rule.day, times[long + 1] / rule.day).sum()
    nights = (steps[long] < rule.day).sum()
    return rule._replace(skips_weekends=bool(weekends >= nights))  # where each night is a gap, so is a weekend


def _rule(rows: OrderedRows) -> TimeRule:
    assert rows.rule is not None
    return rows.rule

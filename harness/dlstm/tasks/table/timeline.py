"""The order of a table's rows in time, and the long gaps between them.

Training, `dlstm predict` and the exported model all use this code, so it needs only the standard library and torch.
A date or a time of day is in seconds. A column of plain numbers keeps its own unit.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from dlstm.tasks.table.dates import DAY

_CENTURY = 36_525 * DAY
_LONGEST_WEEKEND = 4.5  # days, with a holiday or two
_LEAST_STEPS_A_DAY = 6  # with fewer, times of day that wrap at midnight look like unordered ones
_MOST_CUTS_A_TURN = 10
_SECONDS_IN = {"clock": 1, "hour": 3600, "minute": 60, "second": 1}


class TimeRule(NamedTuple):
    """How a table's times are read, and which steps between them are long gaps. It is saved with each model."""

    columns: Sequence[str]
    kind: Literal["date", "clock", "number"]
    date_order: str | None = None  # one of `DATE_ORDERS`, or None if the dates read alike in all of them
    day: float | None = None  # the length of a day in the times' unit, if they are calendar times
    is_chosen: bool = False  # the user named the column, so rows are sorted by it whatever their order
    parts: Sequence[str] = ()  # what each of several columns holds: date, clock, or year, month, day, hour and so on
    gap_threshold: float = math.inf
    skips_weekends: bool = False


class Arrangement(NamedTuple):
    """A table's rows with each sequence's together, in time order."""

    order: Tensor | None  # the file's row at each place; None if that is the file's own order
    starts_sequence: Tensor  # for each place, as are the times
    times: Tensor | None
    how: Literal["kept", "reversed", "sorted"]
    merges_runs: bool = False  # sorting shuffled a few long ordered runs together, as after a clock was reset

    def steps(self) -> Tensor:
        """The time from each row to the next, and NaN where the next starts another sequence."""
        assert self.times is not None
        return self.times.diff().masked_fill_(self.starts_sequence[1:], math.nan)

    def is_ambiguous(self, rule: TimeRule) -> bool:
        """Whether the rows had to be sorted, and may be several series."""
        if self.how != "sorted" or rule.is_chosen:
            return False
        return self.merges_runs or bool((self.steps() == 0).any())

    def starts_series(self, rule: TimeRule | None) -> Tensor:
        """Whether each row starts a sequence or follows a long gap. No window or stream crosses those places."""
        starts = self.starts_sequence.clone()
        if rule is not None and self.times is not None:
            starts[1:] |= is_long_gap(self.times[:-1], self.times[1:], rule)
        return starts

    def is_mostly_gaps(self, rule: TimeRule | None) -> bool:
        """Whether most rows follow a long gap, so that they are much further apart than in training."""
        within_sequence = ~self.starts_sequence
        steps = int(within_sequence.sum())
        return steps >= 5 and 2 * int((self.starts_series(rule) & within_sequence).sum()) > steps


def join_times(columns: Sequence[Tensor], rule: TimeRule) -> Tensor:
    """The time of each row, from the values of `rule.columns`."""
    parts = dict(zip(rule.parts, columns, strict=False))
    times = columns[0]
    if "year" in parts:
        times = DAY * (_days_before_month(parts["year"], parts["month"]) + parts.get("day", 1) - 1)
    for part, seconds in _SECONDS_IN.items():
        if part in parts:
            times = times + seconds * parts[part]
    return times


def length_of_a_day(kind: str, times: Tensor) -> float | None:
    """In the unit of the times, if they are dates, or numbers that look like seconds or less since 1970."""
    if kind != "number":
        return DAY if kind == "date" else None
    known = times[~times.isnan()]
    for per_second in 1, 1e3, 1e6, 1e9:
        if len(known) and known.min() > 3e8 * per_second and known.max() < 3e9 * per_second:
            return DAY * per_second
    return None


def in_unit_of(rule: TimeRule, times: Tensor, kind: str) -> Tensor:
    """New calendar times in the unit of the training table: dates, or seconds or milliseconds since 1970."""
    day = length_of_a_day(kind, times)
    return times if day is None or rule.day is None else times * (rule.day / day)


def arrange(rows: int, sequences: Tensor | None, times: Tensor | None, rule: TimeRule | None) -> Arrangement:
    """Put rows in time order: keep a rising file's order, reverse a falling one, and sort any other.

    `sequences` has a number for each row's sequence, from 0. A row without a time, NaN, stays with the row above it.
    """
    in_file_order = _grouped(rows, None, sequences, None, "kept")
    if times is None or rule is None or times.isnan().all():
        return in_file_order
    times = _forward_filled(times)
    if rule.kind == "clock":
        times = _across_midnight(times, in_file_order.order)
    elif rule.kind == "date":
        times = _across_centuries(times)
    kept = in_file_order._replace(times=times if in_file_order.order is None else times[in_file_order.order])
    steps = kept.steps()
    clock_changes = 0.0
    if rule.day is not None:  # once a year in each sequence
        years = float(times.max() - times.min()) / (365 * rule.day)
        clock_changes = int(kept.starts_sequence.sum()) * (1 + years)
    if _only_rise(steps, rule.day, clock_changes):
        return kept
    if _only_rise(-steps, rule.day, clock_changes):
        return _grouped(rows, torch.arange(rows - 1, -1, -1), sequences, times, "reversed")
    in_time_order = _grouped(rows, times.argsort(stable=True), sequences, times, "sorted")
    return in_time_order._replace(merges_runs=_merges_runs(kept, in_time_order))


def is_long_gap(before: Tensor, after: Tensor, rule: TimeRule) -> Tensor:
    """Whether the step between each two times is a long gap."""
    is_long = after - before > rule.gap_threshold
    if rule.skips_weekends and rule.day is not None:
        is_long &= ~is_weekend(before / rule.day, after / rule.day)
    return is_long


def is_weekend(before: Tensor, after: Tensor) -> Tensor:
    """Whether the step between each two times, in days since 1970, is a weekend."""
    next_saturday = before.floor() + (2 - before.floor()) % 7  # 1970 began on a Thursday
    return (next_saturday <= after) & (after - before >= 1) & (after - before <= _LONGEST_WEEKEND)


def _days_before_month(year: Tensor, month: Tensor) -> Tensor:
    """The days from 1970 to the first of each month. Years are counted from March, which puts each leap day last."""
    year = year - (month <= 2).double()
    leap_days = year // 4 - year // 100 + year // 400
    since_march = (153 * ((month + 9) % 12) + 2) // 5
    return 365 * year + leap_days + since_march - 719_468


def _forward_filled(times: Tensor) -> Tensor:
    """Each NaN as the last time before it, or at the start as the first time."""
    if not times.isnan().any():
        return times
    known = (~times.isnan()).nonzero()[:, 0]
    latest_known = torch.searchsorted(known, torch.arange(len(times)), right=True) - 1
    return times[known[latest_known.clamp(min=0)]]


def _only_rise(steps: Tensor, day: float | None, clock_changes: float) -> bool:
    """Whether time never goes back, except by up to an hour where summer time ends."""
    back = -steps[steps < 0]
    if day is None or len(back) > clock_changes:
        return len(back) == 0
    return bool(((back >= day / 48) & (back < day / 24)).all())


def _merges_runs(kept: Arrangement, in_time_order: Arrangement) -> bool:
    """Whether sorting parts many more neighbouring rows than there are places where the file's time turns round."""
    assert in_time_order.order is not None
    steps = kept.steps()
    turns = min(int((steps < 0).sum()), int((steps > 0).sum()))
    places = in_time_order.order if kept.order is None else kept.order.argsort()[in_time_order.order]
    cuts = (places.diff().abs() != 1) & ~in_time_order.starts_sequence[1:]
    return int(cuts.sum()) > _MOST_CUTS_A_TURN * turns


def _across_midnight(clock: Tensor, order: Tensor | None) -> Tensor:
    """Times of day with the days that have passed added, if they run one way but for a jump at each midnight."""
    places = torch.arange(len(clock)) if order is None else order
    steps = clock[places].diff()
    for direction in 1, -1:
        jumps = direction * steps < 0
        if _LEAST_STEPS_A_DAY * jumps.sum() <= (direction * steps > 0).sum():
            return clock.index_add(0, places[1:], direction * DAY * jumps.cumsum(dim=0).double())
    return clock


def _across_centuries(dates: Tensor) -> Tensor:
    """Two-digit years are read as 1969 to 2068. Where dates reach both ends, the latest belong a century earlier."""
    start_of_1969 = -365 * DAY
    first_and_last = torch.stack([dates.min(), dates.max() - _CENTURY])
    if ((first_and_last - start_of_1969).abs() > 366 * DAY).any():
        return dates
    distinct = dates.unique()
    longest_step, before_it = distinct.diff().max(dim=0)
    if longest_step < 2 * 366 * DAY:  # the dates really span the hundred years
        return dates
    return torch.where(dates > distinct[before_it], dates - _CENTURY, dates)


def _grouped(
    rows: int,
    order: Tensor | None,
    sequences: Tensor | None,
    times: Tensor | None,
    how: Literal["kept", "reversed", "sorted"],
) -> Arrangement:
    """The rows in `order`, and then with each sequence's together where its first row is."""
    starts = torch.zeros(rows, dtype=torch.bool)
    starts[:1] = True
    if sequences is not None:
        numbers = sequences if order is None else sequences[order]
        first_rows = torch.full([int(numbers.max()) + 1], rows).scatter_reduce(0, numbers, torch.arange(rows), "amin")
        keys = first_rows[numbers]
        if (keys.diff() < 0).any():
            keys, regrouping = keys.sort(stable=True)
            order = regrouping if order is None else order[regrouping]
        starts[1:] = keys.diff() != 0
    return Arrangement(order, starts, times if times is None or order is None else times[order], how)

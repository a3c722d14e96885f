"""The order of a table's rows in time, and the long gaps between them.

Training, `dlstm predict` and the exported model all use this code, so it needs only the standard library and torch.
A date or a time of day is in seconds. A column of plain numbers keeps its own unit.
"""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal, NamedTuple

import torch
from torch import Tensor

DAY = 86_400.0
CLOCK = (
    r"T?(\d{1,2}):(\d{2})(?::(\d{2}(?:[.,]\d+)?))? ?([AaPp][Mm])? ?"  # 14:30:05.2 or 2:30 PM
    r"(?:Z|[A-Z]{3,4})? ?(?:([+-])(\d{2}):?(\d{2})?)?"  # and a time zone
)
COMPACT_DATE = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])(?:(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?([0-5]\d)?([0-5]\d)?)?$"
_WEEKDAY = r"(?i)\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%Y %m", "%m %Y", "%b %Y", "%Y W%W %w")
_LONGEST_WEEKEND = 4.5  # days, with a holiday or two


class TimeRule(NamedTuple):
    """How a table's times are read, and which steps between them are long gaps. It is saved with each model."""

    columns: Sequence[str]  # one, or a date and a time of day
    kind: Literal["date", "clock", "number"]
    day_first: bool = True  # in dates such as 01/03/2021
    day: float | None = None  # the length of a day in the times' unit, if they are calendar times
    is_chosen: bool = False  # the user named the column, so rows may be sorted although some times repeat
    longest_step: float = math.inf
    skips_weekends: bool = False


class Arrangement(NamedTuple):
    """A table's rows with each sequence's together, in time order."""

    order: Tensor | None  # the file's row at each place; None if that is the file's own order
    starts_sequence: Tensor  # for each place, as are the times
    times: Tensor | None
    how: Literal["kept", "reversed", "sorted"]

    def steps(self) -> Tensor:
        """The time from each row to the next, and NaN where the next starts another sequence."""
        assert self.times is not None
        return self.times.diff().masked_fill_(self.starts_sequence[1:], math.nan)

    def is_ambiguous(self, rule: TimeRule) -> bool:
        """Whether the rows had to be sorted, and equal times leave their order open."""
        return self.how == "sorted" and not rule.is_chosen and bool((self.steps() == 0).any())

    def starts_series(self, rule: TimeRule | None) -> Tensor:
        """Whether each row starts a sequence or follows a long gap. No window or stream crosses those places."""
        starts = self.starts_sequence.clone()
        if rule is not None and self.times is not None:
            starts[1:] |= is_long_gap(self.times[:-1], self.times[1:], rule)
        return starts


def read_time(text: str, day_first: bool) -> float:
    """A date, a time of day or both, in seconds. NaN if the text is none of those."""
    clock = re.search(CLOCK, text)
    if clock is None:
        return read_date(text, day_first)
    date = re.sub(CLOCK, " ", text, count=1).strip()
    return read_clock(clock[0]) + (read_date(date, day_first) if date else 0.0)


def read_clock(text: str) -> float:
    """A time of day that matches `CLOCK`, in seconds after midnight in UTC."""
    match = re.match(CLOCK, text)
    assert match is not None
    hour, minute, second, half_of_day, sign, zone_hours, zone_minutes = match.groups("")
    hours = int(hour)
    if half_of_day:
        hours = hours % 12 + (12 if half_of_day.lower() == "pm" else 0)
    zone = 3600 * int(zone_hours or 0) + 60 * int(zone_minutes or 0)
    return 3600 * hours + 60 * int(minute) + float(second.replace(",", ".") or 0) - (-zone if sign == "-" else zone)


@lru_cache(maxsize=4096)
def read_date(text: str, day_first: bool) -> float:
    """A date as people write it, in seconds since 1970. NaN if the text is no date."""
    compact = re.match(COMPACT_DATE, text.removesuffix(".0"))
    if compact:
        year, month, day, hour, minute, second = (int(part) for part in compact.groups("0"))
        return read_date(f"{year}-{month}-{day or 1}", day_first) + 3600 * hour + 60 * minute + second
    if re.fullmatch(r"[\d ]*[.,]?\d*", text):  # a plain number
        return math.nan
    day_and_month = "%d %m" if day_first or re.match(r"\d+\.\d+\.", text) else "%m %d"
    words = re.sub(r"(?i)^(\d{4})[- ]?Q([1-4])$", lambda quarter: f"{quarter[1]} {3 * int(quarter[2]) - 2}", text)
    words = re.sub(r"(?i)^(\d{4})[- ]?W(\d\d)$", r"\1 W\2 1", words)
    words = re.sub(_WEEKDAY, "", words)
    words = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|(?<=[A-Za-z]{3})[a-z]+", "", words)  # 1st March becomes 1 Mar
    words = " ".join(re.split(r"[-/.,_\s]+", words)).strip()
    for form in (f"{day_and_month} %Y", f"{day_and_month} %y", *_DATE_FORMATS):
        try:
            date = datetime.strptime(words, form).replace(tzinfo=UTC)
        except ValueError:
            continue
        if 1600 <= date.year <= 2300:
            return date.timestamp()
    return math.nan


def arrange(rows: int, sequences: Tensor | None, times: Tensor | None, rule: TimeRule | None) -> Arrangement:
    """Put rows in time order: keep a rising file's order, reverse a falling one, and sort any other.

    `sequences` has a number for each row's sequence, from 0. A row without a time, NaN, stays with the row above it.
    """
    in_file_order = _grouped(rows, None, sequences, None, "kept")
    if times is None or rule is None:
        return in_file_order
    if times.sum().isnan():
        known = (~times.isnan()).nonzero()[:, 0]
        if not len(known):
            return in_file_order
        times = times[known[(torch.searchsorted(known, torch.arange(rows), right=True) - 1).clamp(min=0)]]
    if rule.kind == "clock":
        times = _across_midnight(times, in_file_order.order)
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
    return _grouped(rows, times.argsort(stable=True), sequences, times, "sorted")


def is_long_gap(before: Tensor, after: Tensor, rule: TimeRule) -> Tensor:
    """Whether the step between each two times is a long gap."""
    is_long = after - before > rule.longest_step
    if rule.skips_weekends and rule.day is not None:
        is_long &= ~is_weekend(before / rule.day, after / rule.day)
    return is_long


def is_weekend(before: Tensor, after: Tensor) -> Tensor:
    """Whether the step between each two times, in days since 1970, is a weekend."""
    next_saturday = before.floor() + (2 - before.floor()) % 7  # 1970 began on a Thursday
    return (next_saturday <= after) & (after - before >= 1) & (after - before <= _LONGEST_WEEKEND)


def _only_rise(steps: Tensor, day: float | None, clock_changes: float) -> bool:
    """Whether time never goes back, except by up to an hour where summer time ends."""
    back = -steps[steps < 0]
    if day is None or len(back) > clock_changes:
        return len(back) == 0
    return bool(((back >= day / 48) & (back < day / 24)).all())


def _across_midnight(clock: Tensor, order: Tensor | None) -> Tensor:
    """Times of day with the days that have passed added, if they run one way but for a jump at each midnight."""
    places = torch.arange(len(clock)) if order is None else order
    steps = clock[places].diff()
    for direction in 1, -1:
        jumps = direction * steps < 0
        if 6 * jumps.sum() <= (direction * steps > 0).sum():
            return clock.index_add(0, places[1:], direction * DAY * jumps.cumsum(dim=0).double())
    return clock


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

"""Finding the columns that hold times, and reading them batch by batch."""

import math
import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Literal

import polars as pl
import pyarrow as pa
import torch
from torch import Tensor

from dlstm.spec.fields import fold
from dlstm.tasks.table.dates import CLOCK, COMPACT_DATE, DATE_ORDERS, read_clock, read_date, read_time
from dlstm.tasks.table.timeline import length_of_a_day

CALENDAR_PARTS = ("year", "month", "day", "hour", "minute", "second")
_SHORT_FOR = {"yr": "year", "mo": "month", "hr": "hour", "min": "minute", "sec": "second"}
# A name that can only mean the time of the row, such as `timestamp` or `Time [ms]`.
_TIME_NAME = (
    r"(unix_?|epoch_?)?(time|time_?stamp|date_?time|date|datum|t|ts|ds|unix|step|frame)"
    r"(_\W?([mun]?s|sec|seconds|utc)\W?)?"
)
_PERIOD_NAME = r"day|week|month|quarter|period|epoch"  # the same, but only for dates
_HINT_OF_TIME = r"time|date|epoch|elapsed|_at$|^(year|yr|seconds)$"
_SAMPLE = 20

TimeKind = Literal["date", "clock", "number", "other"]


class TimeColumn:
    """One column, read as times if its first values are times."""

    def __init__(self, name: str, is_chosen: bool) -> None:
        self.name = name
        self.kind: TimeKind | None = None
        self.calendar_part: str | None = None  # one of `CALENDAR_PARTS`, for a column of numbers named so
        self.counts_down = False  # as the row numbers of a file that was saved newest first do
        self.first_unreadable: tuple[int, str] | None = None  # with its row
        self._is_chosen = is_chosen
        self._batches: dict[str, list[pl.Series]] = {order: [] for order in DATE_ORDERS}
        self._rows = 0

    @property
    def is_named_as_time(self) -> bool:
        """Whether the name says that this is the time of the row, and not some other date such as a birthday."""
        return re.fullmatch(f"{_TIME_NAME}|{_PERIOD_NAME}", fold(self.name)) is not None

    def add(self, cells: pl.Series) -> None:
        """Take in the next batch."""
        if self.kind is None and cells.count():
            self.kind = self._kind_of(cells.drop_nulls())
        if self.kind == "other":
            return
        is_unreadable = cells.is_not_null()
        for order, times in self._read(cells).items():
            self._batches[order].append(times)
            is_unreadable &= times.is_null()
        if self.first_unreadable is None and is_unreadable.any():
            place = is_unreadable.arg_true()[0]
            self.first_unreadable = self._rows + place + 1, str(cells[place])
        self._rows += len(cells)

    @cached_property
    def readings(self) -> dict[str | None, Tensor]:
        """The times, NaN for none, in each date order that fits the most rows. The key is None if all read alike."""
        by_order = {order: pl.concat(self._batches.pop(order), rechunk=False) for order in DATE_ORDERS}
        first, *others = by_order.values()
        if all(first.equals(times) for times in others):
            return {None: _as_tensor(first)}
        most = max(times.count() for times in by_order.values())
        return {order: _as_tensor(times) for order, times in by_order.items() if times.count() == most}

    def _kind_of(self, cells: pl.Series) -> TimeKind:
        if cells.dtype in (pl.Date, pl.Datetime):
            return "date"
        if cells.dtype == pl.Time:
            return "clock"
        if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Duration)):
            return "other"
        sample = cells.gather_every(len(cells) // _SAMPLE + 1)
        if 2 * _plain_numbers(sample).count() > len(sample):
            return self._kind_of_numbers(cells, sample)
        return self._kind_of_texts(sample.cast(pl.String))

    def _kind_of_numbers(self, cells: pl.Series, sample: pl.Series) -> TimeKind:
        name = fold(self.name)
        hints_at_time = re.search(_HINT_OF_TIME, name) is not None
        is_time = self._is_chosen or re.fullmatch(_TIME_NAME, name) is not None
        as_text = sample.to_physical().cast(pl.String).str.strip_suffix(".0")
        if (is_time or hints_at_time or self.is_named_as_time) and as_text.str.contains(COMPACT_DATE).all():
            return "date"
        numbers = _plain_numbers(sample).drop_nulls()
        part = _SHORT_FOR.get(name, name)
        if part in CALENDAR_PARTS and numbers.is_between(*((1600, 2300) if part == "year" else (0, 60))).all():
            self.calendar_part = part
        may_be_clock = hints_at_time or (self.is_named_as_time and not self.calendar_part)
        self.counts_down = numbers.is_sorted(descending=True) and _counts_down(cells, may_be_clock)
        is_since_1970 = hints_at_time and length_of_a_day("number", _as_tensor(numbers)) is not None
        return "number" if is_time or is_since_1970 or self.calendar_part else "other"

    def _kind_of_texts(self, sample: pl.Series) -> TimeKind:
        texts = [text for text in sample if len(text) < 60]
        times = [text for text in texts if not all(math.isnan(read_time(text, order)) for order in DATE_ORDERS)]
        if 2 * len(times) > len(sample):
            return "clock" if all(re.fullmatch(CLOCK, text) for text in times) else "date"
        # Dates in a form that is not known here are refused later, since the rows may be in any order.
        looks_like_dates = 2 * sample.n_unique() > len(sample) and sample.str.contains(r"\d\d").all()
        return "date" if self.is_named_as_time and looks_like_dates else "other"

    def _read(self, cells: pl.Series) -> dict[str, pl.Series]:
        if not cells.count() or self.kind == "number":
            return dict.fromkeys(DATE_ORDERS, _plain_numbers(cells))
        if cells.dtype == pl.Time:
            return dict.fromkeys(DATE_ORDERS, cells.to_physical() / 1e9)
        if cells.dtype not in (pl.Date, pl.Datetime):
            cells = cells.cast(pl.String)
            in_iso_form = _iso_times(cells)
            if in_iso_form is None:
                return _written_times(cells)
            cells = in_iso_form
        return dict.fromkeys(DATE_ORDERS, cells.cast(pl.Datetime("us")).to_physical() / 1e6)


def _as_tensor(times: pl.Series) -> Tensor:
    return torch.from_numpy(times.to_numpy(writable=True))


def _plain_numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        cells = cells.str.replace(",", ".", literal=True)
    elif cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds()
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _counts_down(cells: pl.Series, hints_at_time: bool) -> bool:
    """Whether numbers fall as a counter or a clock would in reverse. A measurement falls unevenly, if it only falls."""
    numbers = _plain_numbers(cells).drop_nulls().to_numpy()
    steps = numbers[1:] - numbers[:-1]
    if len(numbers) < 10 or steps.max() > 0 or steps.min() == 0:
        return False
    are_whole = (numbers == numbers.round()).all()
    are_even = steps.std() < -0.01 * steps.mean()
    return hints_at_time or bool(steps.max() < 0 and (are_whole or are_even))


def _iso_times(cells: pl.Series) -> pl.Series | None:
    """The usual form, 2021-03-01 14:30:05, which Arrow reads many times faster. None if any cell is in another."""
    for zone in None, "UTC":
        try:
            return pl.Series(cells.to_arrow().cast(pa.timestamp("us", zone)).cast(pa.timestamp("us")))
        except pa.ArrowInvalid:
            continue
    return None


def _written_times(cells: pl.Series) -> dict[str, pl.Series]:
    """`read_time` for a whole batch. Dates and times of day repeat, so each distinct one is read once."""
    clocks = cells.str.extract(CLOCK, 0)
    dates = cells.str.replace(CLOCK, " ").str.strip_chars()
    seconds = _for_each_distinct(clocks, read_clock).fill_null(0)
    if (dates == "").all():
        return dict.fromkeys(DATE_ORDERS, _for_each_distinct(clocks, read_clock))
    return {order: _for_each_distinct(dates, partial(read_date, order=order)) + seconds for order in DATE_ORDERS}


def _for_each_distinct(texts: pl.Series, read: Callable[[str], float]) -> pl.Series:
    distinct = texts.drop_nulls().unique()
    values = pl.Series([read(text) for text in distinct], dtype=pl.Float64).fill_nan(None)
    return texts.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)

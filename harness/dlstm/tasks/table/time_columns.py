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
from dlstm.tasks.table.timeline import CLOCK, COMPACT_DATE, DAY, read_clock, read_date, read_time

# A column of plain numbers is taken for times only under such a name, as in `timestamp` or `Time [ms]`.
_TIME_NAME = r"(unix_?|epoch_?)?(time|time_?stamp|date_?time|date|t|ts|step|frame)(_\W?([mun]?s|sec|seconds|utc)\W?)?"
_SAMPLE = 20


class TimeColumn:
    """One column, read as times if its first values are times."""

    def __init__(self, name: str, is_chosen: bool) -> None:
        self.name = name
        self.kind: Literal["date", "clock", "number", "other"] | None = None
        self.counts_down = False  # as the row numbers of a file that was saved newest first do
        self.first_unreadable: tuple[int, str] | None = None  # with its row
        self._is_chosen = is_chosen
        self._parts: dict[bool, list[pl.Series]] = {True: [], False: []}  # by whether the day comes before the month
        self._rows = 0

    def add(self, cells: pl.Series) -> None:
        """Take in the next batch."""
        if self.kind is None and cells.count():
            self.kind = self._kind_of(cells.drop_nulls())
        if self.kind == "other":
            return
        readings = self._read(cells)
        for day_first, times in readings.items():
            self._parts[day_first].append(times)
        is_unreadable = cells.is_not_null() & readings[True].is_null() & readings[False].is_null()
        if self.first_unreadable is None and is_unreadable.any():
            place = is_unreadable.arg_true()[0]
            self.first_unreadable = self._rows + place + 1, str(cells[place])
        self._rows += len(cells)

    @cached_property
    def readings(self) -> dict[bool, Tensor]:
        """The times, with NaN for none, by whether the day comes first. There are two if both ways fit as many rows."""
        day_first, month_first = (pl.concat(self._parts.pop(each), rechunk=False) for each in (True, False))
        if day_first.count() > month_first.count() or day_first.equals(month_first):
            found = {True: day_first}
        elif month_first.count() > day_first.count():
            found = {False: month_first}
        else:
            found = {True: day_first, False: month_first}
        return {each: torch.from_numpy(times.to_numpy(writable=True)) for each, times in found.items()}

    def _kind_of(self, cells: pl.Series) -> Literal["date", "clock", "number", "other"]:
        if cells.dtype in (pl.Date, pl.Datetime):
            return "date"
        if cells.dtype == pl.Time:
            return "clock"
        if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Duration)):
            return "other"
        may_be_time = self._is_chosen or re.fullmatch(_TIME_NAME, fold(self.name)) is not None
        sample = cells.gather_every(len(cells) // _SAMPLE + 1)
        if 2 * _plain_numbers(sample).count() > len(sample):
            if may_be_time:
                as_text = sample.to_physical().cast(pl.String).str.strip_suffix(".0")
                return "date" if as_text.str.contains(COMPACT_DATE).all() else "number"
            self.counts_down = _counts_down(sample) and _counts_down(cells)
            return "other"
        texts = [text for text in sample.cast(pl.String) if len(text) < 60]
        times = [text for text in texts if not all(math.isnan(read_time(text, each)) for each in (True, False))]
        if 2 * len(times) <= len(sample):
            return "other"
        return "clock" if all(re.fullmatch(CLOCK, text) for text in times) else "date"

    def _read(self, cells: pl.Series) -> dict[bool, pl.Series]:
        if not cells.count() or self.kind == "number":
            return dict.fromkeys([True, False], _plain_numbers(cells))
        if cells.dtype == pl.Time:
            return dict.fromkeys([True, False], cells.to_physical() / 1e9)
        if cells.dtype not in (pl.Date, pl.Datetime):
            cells = cells.cast(pl.String)
            in_iso_form = _iso_times(cells)
            if in_iso_form is None:
                return _written_times(cells)
            cells = in_iso_form
        return dict.fromkeys([True, False], cells.cast(pl.Datetime("us")).to_physical() / 1e6)


def length_of_a_day(kind: str, times: Tensor) -> float | None:
    """In the unit of the times, if they are dates, or numbers that look like seconds or less since 1970."""
    if kind != "number":
        return DAY if kind == "date" else None
    known = times[~times.isnan()]
    for per_second in 1, 1e3, 1e6, 1e9:
        if len(known) and known.min() > 3e8 * per_second and known.max() < 3e9 * per_second:
            return DAY * per_second
    return None


def _plain_numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        cells = cells.str.replace(",", ".", literal=True)
    elif cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds()
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _counts_down(cells: pl.Series) -> bool:
    numbers = _plain_numbers(cells).drop_nulls()
    return len(numbers) >= 10 and (numbers == numbers.round()).all() and (numbers.diff() < 0).all()


def _iso_times(cells: pl.Series) -> pl.Series | None:
    """The usual form, 2021-03-01 14:30:05, which Arrow reads many times faster. None if any cell is in another."""
    for zone in None, "UTC":
        try:
            return pl.Series(cells.to_arrow().cast(pa.timestamp("us", zone)).cast(pa.timestamp("us")))
        except pa.ArrowInvalid:
            continue
    return None


def _written_times(cells: pl.Series) -> dict[bool, pl.Series]:
    """`read_time` for a whole batch. Dates and times of day repeat, so each distinct one is read once."""
    clocks = cells.str.extract(CLOCK, 0)
    dates = cells.str.replace(CLOCK, " ").str.strip_chars()
    seconds = _for_each_distinct(clocks, read_clock).fill_null(0)
    if (dates == "").all():
        return dict.fromkeys([True, False], _for_each_distinct(clocks, read_clock))
    return {first: _for_each_distinct(dates, partial(read_date, day_first=first)) + seconds for first in (True, False)}


def _for_each_distinct(texts: pl.Series, read: Callable[[str], float]) -> pl.Series:
    distinct = texts.drop_nulls().unique()
    values = pl.Series([read(text) for text in distinct], dtype=pl.Float64).fill_nan(None)
    return texts.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)

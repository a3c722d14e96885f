"""Noticing that a table holds several series, which its time order would mix into one."""

import re
from collections.abc import Collection
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dlstm.spec.fields import fold
from dlstm.support.errors import NO_VALUE, SpecError
from dlstm.tasks.table.advice import both_spellings, set_argument
from dlstm.tasks.table.files import Frames
from dlstm.tasks.table.options import FILE_ORDER
from dlstm.tasks.table.reading import ReadTable
from dlstm.tasks.table.timeline import Arrangement

_FEW_REPEATS = 0.05  # of the rows, as from a clock change
_SAMPLE_ROWS = 50_000
_MOST_PAIRED = 12
_SHARE_LEFT_UNSEPARATED = 1 / 200  # of the repeats, as from rows that were logged twice
_MOST_NAMES_A_SERIES = 3  # series come and go, so there are more names than series at any one time
_LEAST_ROWS_A_NAME = 5
_NAME_OF_A_SERIES = r"(.*_)?(id|sensor|station|device|site|series|subject|patient|machine|store|symbol|ticker)(_?id)?"
# Such a column divides a date more finely. It does not name a series.
_PART_OF_A_TIME = r"(time|hour|hr|h|half_?hour|minute|min|second|sec|(milli|micro)_?second|ms|period|day)s?(_of_\w+)?"


def refuse_mixed_series(table: ReadTable, rows: Arrangement, used: Collection[str]) -> None:
    """Refuse rows that some column other than the `used` ones shows to be several series."""
    names = _telling_equal_times_apart(table, rows, used) or _listing_series_in_runs(table, rows, used)
    if names:
        raise _several_series(names)


def refuse_series_taking_turns(table: ReadTable, used: Collection[str]) -> None:
    """Refuse rows whose sensor, or the like, comes round in a fixed cycle. Their times need not repeat."""
    for column in table.columns.values():
        is_usable = column.name not in used and column.kind in ("number", "category")
        if is_usable and re.fullmatch(_NAME_OF_A_SERIES, fold(column.name)):
            names = column.values.head(_SAMPLE_ROWS).to_physical().to_numpy()
            cycle = len(np.unique(names))
            if 2 <= cycle <= len(names) // _LEAST_ROWS_A_NAME:
                comes_round = (names[cycle:] == names[:-cycle]).mean() > 0.9
                if comes_round and (names[1:] != names[:-1]).mean() > 0.9:
                    raise _several_series([column.name])


def _several_series(names: list[str]) -> SpecError:
    remedy = f"Set {both_spellings('sequence', names[0])}."
    if len(names) > 1:
        remedy = f"Add a column that joins those, and name it as `sequence` ({set_argument('sequence', 'COLUMN')})."
    problem = f"the table has several series over the same times, which differ in {' and '.join(names)}."
    otherwise = f"If it is one series, set {both_spellings('time', FILE_ORDER)}."
    return SpecError("sequence", NO_VALUE, f"{problem} {remedy} {otherwise}")


def has_one_run_for_each_value(values: pl.Series) -> bool:
    """Whether each value stands in one unbroken run of rows."""
    codes = values.to_physical()
    return 1 + codes[1:].ne_missing(codes[:-1]).sum() == values.n_unique()


def _telling_equal_times_apart(table: ReadTable, rows: Arrangement, used: Collection[str]) -> list[str]:
    """A column, or a pair, whose few values differ wherever rows have the same time."""
    is_repeat = np.concatenate([[False], (rows.steps() == 0).numpy()])
    if is_repeat.mean() <= _FEW_REPEATS:
        return []
    sample, moment = _rows_sharing_a_time(table, rows, is_repeat)
    most_names = _MOST_NAMES_A_SERIES * int(moment.unique_counts().to_numpy().max())
    repeats = len(moment) - moment.n_unique()

    def separates(columns: list[pl.Series]) -> bool:
        frame = pl.DataFrame([each.alias(str(index)) for index, each in enumerate([moment, *columns])])
        return len(frame) - frame.n_unique() <= _SHARE_LEFT_UNSEPARATED * repeats

    def could_be_names(count: int, cells: pl.Series) -> bool:
        """A measurement differs between rows too, but it has many more values than there are series at one time."""
        are_words = cells.dtype == pl.String and cells.str.contains(r"^[-+\d.,eE]+$").sum() == 0
        return count >= 2 and (count <= most_names or (are_words and _LEAST_ROWS_A_NAME * count <= len(cells)))

    named = [
        cells for cells in sample if cells.name not in used and not re.fullmatch(_PART_OF_A_TIME, fold(cells.name))
    ]
    candidates = sorted((cells for cells in named if could_be_names(cells.n_unique(), cells)), key=pl.Series.n_unique)
    for cells in candidates:
        if separates([cells]):
            return [cells.name]
    for pair in combinations(candidates[:_MOST_PAIRED], 2):
        if pl.DataFrame(list(pair)).n_unique() <= most_names and separates(list(pair)):
            return [cells.name for cells in pair]
    return []


def _rows_sharing_a_time(
    table: ReadTable, rows: Arrangement, is_repeat: NDArray[np.bool_]
) -> tuple[pl.DataFrame, pl.Series]:
    """A sample of the rows that share their time with another, and for each a number that stands for that time."""
    places = np.flatnonzero(is_repeat | np.roll(is_repeat, -1))[:_SAMPLE_ROWS]
    moments = (~is_repeat[places]).cumsum()
    file_rows = places if rows.order is None else rows.order.numpy()[places]
    in_file_order = file_rows.argsort()
    return _rows_of(table, file_rows[in_file_order]), pl.Series(moments[in_file_order])


def _listing_series_in_runs(table: ReadTable, rows: Arrangement, used: Collection[str]) -> list[str]:
    """A column by which the file is in runs, one below the other, that sorting by time would mix."""
    if rows.how != "sorted" or rows.order is None or rows.starts_sequence.sum() > 1:
        return []
    for column in table.columns.values():
        if column.name in used or column.kind not in ("number", "category"):
            continue
        values = column.values
        in_runs = 2 <= values.n_unique() <= len(values) // _LEAST_ROWS_A_NAME and has_one_run_for_each_value(values)
        if not (in_runs and _rises_or_falls_in_each_run(values, rows)):
            continue
        if not has_one_run_for_each_value(values.gather(rows.order.numpy())):
            return [column.name]
    return []


def _rises_or_falls_in_each_run(values: pl.Series, rows: Arrangement) -> bool:
    assert rows.order is not None
    place_of_row = rows.order.argsort().numpy()
    steps = np.diff(place_of_row)[values[1:].eq_missing(values[:-1]).to_numpy()]
    return bool((steps > 0).all() or (steps < 0).all())


def _rows_of(table: ReadTable, wanted: NDArray[np.int64]) -> pl.DataFrame:
    """Every column of these rows, which are sorted. The file is read again, since not all columns were kept."""

    def consume(frames: Frames) -> pl.DataFrame:
        parts = []
        done = 0
        for frame in frames:
            parts.append(frame[wanted[(wanted >= done) & (wanted < done + len(frame))] - done])
            done += len(frame)
            if done > wanted[-1]:
                break
        return pl.concat(parts)

    return table.file.read(consume)

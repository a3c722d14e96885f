"""One pass over a table, which gives the columns that were asked for and every column of times."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from dlstm.support.errors import DlstmError
from dlstm.tasks.table.advice import set_argument
from dlstm.tasks.table.cells import CellReader
from dlstm.tasks.table.columns import ColumnRequest, TableColumn
from dlstm.tasks.table.csv_file import CsvFile
from dlstm.tasks.table.files import Dialect, Frames, TableFile, TypedFile
from dlstm.tasks.table.options import TableOptions
from dlstm.tasks.table.time_columns import TimeColumn

_SUMMARY = r"(?i)^(grand |sub)?(total|sum|summe|mean|average)s?:?$"


@dataclass(frozen=True)
class ReadTable:
    """A table's columns, in the order of the file's rows."""

    file: TableFile
    rows: int
    columns: dict[ColumnRequest, TableColumn]
    time_columns: dict[str, TimeColumn]
    cell_reader: CellReader


def dialect_of(task: TableOptions) -> Dialect:
    """The task's options on how its file was saved."""
    return Dialect(task.separator, task.decimal, task.encoding, task.row_names, task.missing or ())


def open_table(path: Path, dialect: Dialect, landmark: tuple[str, str], *, keep_empty_rows: bool = False) -> TableFile:
    """The table in a file or a folder. Its first bytes tell its format. The last two arguments are `CsvFile`'s."""
    if path.is_dir():
        return TypedFile(path, dialect)
    with path.open("rb") as file:
        start = file.read(6)
    if start.startswith(b"PK\x03\x04"):
        raise DlstmError(f"{path} is a spreadsheet or an archive. Save its table as CSV or Parquet.")
    if start.startswith((b"PAR1", b"ARROW1")):
        return TypedFile(path, dialect, is_feather=start == b"ARROW1")
    return CsvFile(path, dialect, landmark, keep_empty_rows)


def read_table(file: TableFile, requests: Iterable[ColumnRequest], named_times: Collection[str]) -> ReadTable:
    """Read the requested columns, and as times both the `named_times` and any that look like times."""
    requests = list(dict.fromkeys(requests))
    names = list(dict.fromkeys(request.name for request in requests))

    def consume(frames: Frames) -> ReadTable:
        columns = {request: TableColumn(request, file) for request in requests}
        time_columns = {name: TimeColumn(name, name in named_times) for name in file.names}
        decimal = file.dialect.decimal
        rows = 0
        last = pl.DataFrame()
        for frame in (frame for frame in frames if len(frame)):
            if not rows and file.separator:
                _refuse_units(file, frame)
            # Polars would take a name such as ^x$ for a pattern.
            cells = {each.name: each.alias("") for each in frame}
            decimal = decimal or _decimal_sign([cells[name] for name in names])
            cell_reader = CellReader(file.dialect.missing, decimal)
            for column in columns.values():
                column.add(cells[column.name], cell_reader, decimal is not None)
            for name, time_column in time_columns.items():
                time_column.add(cells[name])
            rows += len(frame)
            last = frame
        if not rows:
            raise DlstmError(f"{file.path} has no rows. Give a table with one row for each step.")
        _refuse_summary(file, last)
        for column in columns.values():
            column.finish()
        return ReadTable(file, rows, columns, time_columns, cell_reader)

    return file.read(consume)


def _decimal_sign(columns: Iterable[pl.Series]) -> str | None:
    """The sign that most numbers show to be the decimal one, or None if no number shows it."""
    texts = [cells.filter(cells.str.contains_any([".", ","])) for cells in columns if cells.dtype == pl.String]
    votes = {sign: sum(cells.str.contains(_surely_decimal(sign)).sum() for cells in texts) for sign in ".,"}
    return max(votes, key=lambda sign: votes[sign]) if any(votes.values()) else None


def _surely_decimal(sign: str) -> str:
    """The pattern of a number in which `sign` cannot be grouping thousands."""
    not_three_after = rf"[\d., \u00a0\u202f']*[{sign}](?:\d{{1,2}}|\d{{4,}}|\d+[eE][-+]?\d+)"
    not_three_before = rf"(?:0|\d{{4,}}|\d+(?:[^{sign}\d]\d{{3}})+)[{sign}]\d+"
    return rf"^[-+]?(?:{not_three_after}|{not_three_before})$"


def _refuse_units(file: TableFile, frame: pl.DataFrame) -> None:
    """A unit such as kg is a stray word anyway. A dash for "no unit" would pass as a missing value."""
    numbers = frame.head(2).select(pl.sum_horizontal(pl.all().str.contains(r"^[-+]?[\d.,]+$"))).to_series()
    numbers_start_late = (numbers > 0).to_list() == [False, True]
    if numbers_start_late and "-" in frame.row(0) and "-" not in file.dialect.missing:
        setting = set_argument("missing", [*file.dialect.missing, "-"])
        remedy = f"If it holds units or remarks, remove it. If it is a step, add '-' to task.missing ({setting})."
        raise DlstmError(f"{file.path}: the row below the header has no numbers. {remedy}")


def _refuse_summary(file: TableFile, last: pl.DataFrame) -> None:
    for cells in (cells for cells in last if cells.dtype == pl.String):
        is_summary = cells.alias("").str.contains(_SUMMARY)
        if is_summary[-1] and is_summary.sum() == 1:
            problem = f"the last row is a summary ({cells[-1]!r} in column {cells.name}), and no step."
            raise DlstmError(f"{file.path}: {problem} Remove it.")

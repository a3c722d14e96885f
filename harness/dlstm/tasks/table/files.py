"""A table's rows in batches, from Parquet or from CSV as people save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import clevercsv
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from dlstm.spec.fields import fold
from dlstm.support.errors import DlstmError, SpecError, suggestion

UNNAMED = "unnamed column "
_SAMPLE_LINES = 200
_BATCH_ROWS, _BATCH_BYTES = 1 << 17, 1 << 20


@dataclass(frozen=True)
class Dialect:
    """The options that settle what a CSV file leaves open. None means that it is worked out."""

    separator: str | None
    decimal: str | None
    encoding: str | None
    row_names: bool
    missing: Sequence[str]


def find_column(field: str, wanted: str, names: Sequence[str]) -> str:
    """A name as the file spells it."""
    found = [name for name in names if name == wanted] or [name for name in names if fold(name) == fold(wanted)]
    if len(found) > 1:
        raise SpecError(field, wanted, f"could be any of the columns {found}. Type it exactly.")
    if not found:
        raise SpecError(field, wanted, f"no such column. {suggestion(wanted, names[:60])}")
    return found[0]


class TableFile:
    """`landmark` is (field, name) of a column that the table must have. It tells the header from a title."""

    def __init__(self, path: Path, dialect: Dialect, landmark: tuple[str, str]) -> None:
        self.path, self.dialect = path, dialect
        self.separator = ""  # none in Parquet
        with path.open("rb") as file:
            start = file.read(4)
        if start == b"PK\x03\x04":
            raise DlstmError(f"{path} is a spreadsheet or an archive. Save its table as CSV or Parquet.")
        if start == b"PAR1":
            with self._naming_errors():
                self.names = pa.parquet.read_schema(path).names
        else:
            with self._naming_errors():
                self._read_header(*landmark)
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise DlstmError(f"{path} has two columns named {repeated[0]!r}. Rename one.")

    def batches(self) -> Iterator[pl.DataFrame]:
        """Without empty rows. A CSV file's columns are all text, stripped, with null for an empty field."""
        with self._naming_errors():
            for batch in self._csv_batches() if self.separator else self._parquet_batches():
                frame = pl.DataFrame(batch).with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
                frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
                yield frame.filter(~pl.all_horizontal(pl.all().is_null())) if self.separator else frame

    def _parquet_batches(self) -> Iterator[pa.RecordBatch]:
        return pa.parquet.ParquetFile(self.path, buffer_size=_BATCH_BYTES, pre_buffer=False).iter_batches(_BATCH_ROWS)

    def _read_header(self, field: str, wanted: str) -> None:
        with self.path.open(encoding=self.dialect.encoding or "utf-8-sig", newline="") as file:
            lines = list(islice(file, _SAMPLE_LINES))
        if any("\0" in line for line in lines):
            raise UnicodeError
        self.separator = self.dialect.separator or _sniff(lines)
        reader = csv.reader(lines, delimiter=self.separator)
        rows = [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]
        if len(rows) < 2:
            raise DlstmError(f"{self.path} has no rows below a header. Give a table with one row for each step.")
        # A title has one cell, or far fewer than the table is wide.
        width = sorted(sum(map(bool, cells)) for _, cells in rows)[len(rows) // 2]
        most_in_a_title = max(width // 2, width > 1)
        wide = [i for i, (_, cells) in enumerate(rows[:-1]) if sum(map(bool, cells)) > most_in_a_title] or [0]
        header = next((i for i in wide if fold(wanted) in map(fold, rows[i][1])), wide[0])
        self._skipped, names = rows[header]
        find_column(field, wanted, [name for name in names if name])

        names, (line, first) = [""] * self.dialect.row_names + names, rows[header + 1]
        if any(any(cells[len(names) :]) and len(cells) == len(first) for _, cells in rows[header + 1 :]):
            problem = f"the header has {len(names)} names, but line {line} has {len(first)} fields."
            remedy = "If each row starts with a label, set task.row_names: true. Otherwise mend the header."
            raise DlstmError(f"{self.path}: {problem} {remedy}")
        while len(names) > len(first) and not names[-1]:
            names.pop()
        names += [""] * (len(first) - len(names))
        self.names = [name or f"{UNNAMED}{number}" for number, name in enumerate(names, 1)]

    def _csv_batches(self) -> Iterator[pa.RecordBatch]:
        def ragged(row: pa.csv.InvalidRow) -> str:
            return "error" if row.text.strip(f' \t"{self.separator}') else "skip"

        return pa.csv.open_csv(
            self.path,
            pa.csv.ReadOptions(
                use_threads=False,  # or an error would not know its line
                block_size=max(_BATCH_BYTES, len(self.names) << 16),
                skip_rows=self._skipped,
                column_names=self.names,
                encoding=self.dialect.encoding or "utf8",
            ),
            pa.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True, invalid_row_handler=ragged),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
        )

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, pa.ArrowException, csv.Error) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                remedy = "Set task.encoding, for example to cp1252 or utf-16, or save it as UTF-8."
                raise DlstmError(f"{self.path} is not in {self.dialect.encoding or 'UTF-8'}. {remedy}") from None
            remedy = "Give each row as many fields as the header has, or set task.separator." * bool(self.separator)
            raise DlstmError(f"{self.path}: {error}. {remedy}") from None


def _sniff(lines: list[str]) -> str:
    filled = [line for line in lines if re.search(r"[^\s,;|]", line)]
    dialect = clevercsv.Sniffer().sniff("".join(filled)[:20_000], delimiters=list(",;\t|")) if filled else None
    return (dialect and dialect.delimiter) or ","

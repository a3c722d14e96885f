"""CSV as people save it: with any separator, a title above the header, empty rows, or quotes that are only text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import clevercsv
import polars as pl
import pyarrow as pa
import pyarrow.csv

from dlstm.spec.fields import fold
from dlstm.support.errors import DlstmError
from dlstm.tasks.table.advice import set_argument
from dlstm.tasks.table.files import BATCH_BYTES, UNNAMED, Dialect, Frames, Result, TableFile, find_column, to_frame

_SAMPLE_LINES = 200


class _SwallowedRows(Exception):
    """A quoted cell holds what look like whole rows."""


class CsvFile(TableFile):
    """A text table, which may be compressed.

    `landmark` is the field and the name of a column that the table must have. It tells the header from a title. A row
    of separators without values is dropped, unless `keep_empty_rows`.
    """

    def __init__(self, path: Path, dialect: Dialect, landmark: tuple[str, str], keep_empty_rows: bool) -> None:
        self.path, self.dialect = path, dialect
        self._keep_empty_rows = keep_empty_rows
        with self._naming_errors():
            with io.TextIOWrapper(pa.input_stream(path), dialect.encoding or "utf-8-sig", newline="") as file:
                lines = list(islice(file, _SAMPLE_LINES))
            if any("\0" in line for line in lines):
                raise UnicodeError
            self.separator = dialect.separator or _sniff_separator(lines)
            self._lines_to_header, names = self._find_header(lines, *landmark)
        self._header_has_quotes = '"' in lines[self._lines_to_header - 1]
        super().__init__(path, dialect, names)

    def read(self, consume: Callable[[Frames], Result]) -> Result:
        """What `consume` makes of the batches. It is called again if the file's quotes turn out to be only text."""
        with self._naming_errors():
            if not self._header_has_quotes:
                try:
                    return consume(self._frames('"', refuse_swallowed_rows=True))
                except (_SwallowedRows, pa.ArrowInvalid):
                    if self._is_regular_without_quotes():
                        return consume(self._frames(quote=False))
            return consume(self._frames('"'))

    def _is_regular_without_quotes(self) -> bool:
        try:
            for _ in self._batches(False):
                pass
        except pa.ArrowInvalid:
            return False
        return True

    def _frames(self, quote: str | bool, refuse_swallowed_rows: bool = False) -> Frames:
        for batch in self._batches(quote):
            if refuse_swallowed_rows and any(map(self._has_swallowed_rows, batch.columns)):
                raise _SwallowedRows
            frame = to_frame(batch)
            yield frame if self._keep_empty_rows else frame.filter(~pl.all_horizontal(pl.all().is_null()))

    def _has_swallowed_rows(self, column: pa.StringArray) -> bool:
        text = column.buffers()[2].to_pybytes()
        if b"\n" not in text and b"\r" not in text:  # the usual case, and quick to see
            return False
        cells = pl.Series(column)
        separators = cells.str.count_matches(self.separator, literal=True)
        return bool((cells.str.contains("[\r\n]") & (separators >= len(self.names) - 1)).any())

    def _batches(self, quote: str | bool) -> Iterator[pa.RecordBatch]:
        def on_ragged_row(row: pa.csv.InvalidRow) -> str:
            return "error" if row.text.strip(f' \t"{self.separator}') else "skip"

        reading = pa.csv.ReadOptions(
            use_threads=False,  # or an error would not know its line
            block_size=max(BATCH_BYTES, len(self.names) << 16),
            skip_rows=self._lines_to_header,
            column_names=self.names,
            encoding=self.dialect.encoding or "utf8",
        )
        parsing = pa.csv.ParseOptions(
            delimiter=self.separator,
            quote_char=quote,
            newlines_in_values=True,
            ignore_empty_lines=not (self._keep_empty_rows and len(self.names) == 1),  # there, it is an empty cell
            invalid_row_handler=on_ragged_row,
        )
        as_text = pa.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string()))
        return pa.csv.open_csv(self.path, reading, parsing, as_text)

    def _find_header(self, lines: list[str], field: str, wanted: str) -> tuple[int, list[str]]:
        """The number of lines up to the header's end, and a name for every column."""
        reader = csv.reader(lines, delimiter=self.separator)
        numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        rows = [(line, cells) for line, cells in numbered if any(cells)]
        if len(rows) < 2:
            raise DlstmError(f"{self.path} has no rows below a header. Give a table with one row for each step.")

        # A title has one cell, or far fewer than the table is wide.
        widths = [sum(map(bool, cells)) for _, cells in rows]
        usual_width = sorted(widths)[len(rows) // 2]
        most_in_a_title = max(usual_width // 2, 1) if usual_width > 1 else 0
        wide = [index for index in range(len(rows) - 1) if widths[index] > most_in_a_title] or [0]
        header = next((index for index in wide if fold(wanted) in map(fold, rows[index][1])), wide[0])
        header_end, names = rows[header]
        find_column(field, wanted, [name for name in names if name])

        if self.dialect.row_names:
            names = ["", *names]
        first_line, first = rows[header + 1]
        if any(any(cells[len(names) :]) and len(cells) == len(first) for _, cells in rows[header + 1 :]):
            problem = f"the header has {len(names)} names, but line {first_line} has {len(first)} fields."
            remedy = (
                f"If each row starts with a label, set task.row_names: true ({set_argument('row_names', True)}). "
                "Otherwise mend the header."
            )
            raise DlstmError(f"{self.path}: {problem} {remedy}")
        # A separator at the end of the header, or of the rows, adds a field without a name to only one of them.
        while len(names) > len(first) and not names[-1]:
            names.pop()
        while len(names) < len(first):
            names.append("")
        return header_end, [name or f"{UNNAMED}{number}" for number, name in enumerate(names, 1)]

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, pa.ArrowException, csv.Error, OSError) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                remedy = (
                    f"Set task.encoding, for example to utf-16 or cp1252 ({set_argument('encoding', 'cp1252')}), "
                    "or save it as UTF-8."
                )
                raise DlstmError(f"{self.path} is not in {self.dialect.encoding or 'UTF-8'}. {remedy}") from None
            if isinstance(error, OSError):  # as from an archive that was cut short
                raise DlstmError(f"{self.path} cannot be read ({error}). Save the table again.") from None
            remedy = (
                "Give each row as many fields as the header has, or set task.separator, "
                f"as in {set_argument('separator', ';')}."
            )
            raise DlstmError(f"{self.path}: {error}. {remedy}") from None


def _sniff_separator(lines: list[str]) -> str:
    # A quote that is only text would hide the lines that follow it.
    filled = [line for line in lines if re.search(r"[^\s,;|]", line) and line.count('"') % 2 == 0]
    if not filled:
        return ","
    dialect = clevercsv.Sniffer().sniff("".join(filled)[:20_000], delimiters=list(",;\t|"))
    return dialect.delimiter if dialect is not None and dialect.delimiter else ","

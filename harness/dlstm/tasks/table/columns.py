"""From batches of cells to a whole column of numbers or categories, at four bytes a cell."""

from functools import cached_property
from typing import Literal, NamedTuple

import polars as pl

from dlstm.support.errors import DlstmError
from dlstm.tasks.table.advice import set_argument
from dlstm.tasks.table.cells import MISSING_NUMBER_TEXTS, MISSING_TEXTS, CellReader
from dlstm.tasks.table.files import TableFile

ColumnKind = Literal["number", "category", "unusable"]
MOST_CATEGORIES = 256  # of an input
MOST_CODES = 10  # a column with no more distinct numbers than this may hold codes for classes
_MOST_TEXTS = 1000  # in one batch. A column with more is free text, and is not kept
_LARGEST = 1e38  # float32 would make a larger number infinite


class ColumnRequest(NamedTuple):
    """How a column is to be read."""

    name: str
    kind: ColumnKind | None = None  # None: the file's types or the column's values decide
    is_target: bool = False  # then it may have any number of classes
    keeps_na: bool = False  # texts such as NA are labels, and not missing values


class TableColumn:
    """One column, which takes in its cells batch by batch.

    Numbers are kept as float32 differences from `origin`, a typical value, so that a large common part costs no
    precision.
    """

    def __init__(self, request: ColumnRequest, file: TableFile) -> None:
        self.name = request.name
        self.kind = request.kind or ("category" if request.name in file.categorical else None)
        self.origin: float | None = None
        self.distinct_numbers: set[float] = set()  # as written, until there are more than `MOST_CODES`
        self._request, self._file = request, file
        self._kind_is_fixed = self.kind is not None
        self._parts: list[pl.Series] = []
        self._rows = 0
        self._numbers_among_words = 0
        self._first_word: tuple[int, str] | None = None  # and its row

    @cached_property
    def values(self) -> pl.Series:
        """The whole column in the file's order, once every batch has been added. Null is a missing value."""
        parts = self._parts
        self._parts = []
        kind = pl.Float32 if self.kind == "number" else pl.Categorical
        return pl.concat([part.cast(kind) for part in parts])

    def add(self, cells: pl.Series, reader: CellReader, decimal_is_known: bool) -> None:
        """Take in the next batch."""
        if self.kind != "unusable":
            self._add(cells, reader, decimal_is_known)
        self._rows += len(cells)

    def finish(self) -> None:
        """Refuse a column that was taken for text at first, if it turned out to be mostly numbers."""
        cells = sum(part.count() for part in self._parts)
        if self._first_word and 2 * self._numbers_among_words > cells:
            raise self._stray_word(*self._first_word)

    def _add(self, cells: pl.Series, reader: CellReader, decimal_is_known: bool) -> None:
        if cells.dtype == pl.String:
            # Parquet and Feather have nulls of their own, so NA is a word there.
            usual_marks = MISSING_TEXTS if self._file.separator and not self._request.keeps_na else ()
            cells = _without(cells, cells.is_in([*usual_marks, *reader.missing]))
        elif cells.dtype.is_numeric():
            numbers = cells.cast(pl.Float64)
            cells = _without(cells, numbers.is_nan() | numbers.is_in(reader.missing_numbers))
        elif cells.dtype not in (pl.Boolean, pl.Null) and not (self.kind == "category" and cells.dtype.is_temporal()):
            if self._request.kind is not None:
                raise DlstmError(f"{self._file.path}: column {self.name} holds {cells.dtype}. Use numbers or text.")
            self._give_up()
            return

        if not cells.count():
            self._add_missing(len(cells))
        elif self._kind_is_fixed and self.kind == "category":
            self._parts.append(_labels(cells, reader))
        else:
            self._add_by_values(cells, self._numbers(cells, reader, decimal_is_known), reader)

    def _add_by_values(self, cells: pl.Series, numbers: pl.Series, reader: CellReader) -> None:
        """Add a batch as numbers or as categories. The first batch that has any value settles which."""
        is_word = _is_word(cells, numbers)
        first_word = None
        if is_word.any():
            place = is_word.arg_true()[0]
            first_word = self._rows + place + 1, str(cells[place])
        if reader.missing_numbers and cells.dtype == pl.String:
            numbers = _without(numbers, numbers.is_in(reader.missing_numbers))
        mostly_numbers = numbers.count() > is_word.sum() and cells.dtype != pl.Boolean

        if self.kind is None and (first_word or numbers.count()):
            self.kind = "number" if mostly_numbers else "category"
            if mostly_numbers and self._holds_codes_as_text(cells):
                self.kind = "category"
                self._kind_is_fixed = True
        if self.kind is None:  # nothing but dashes and the like so far
            self._add_missing(len(cells))
        elif self.kind == "number":
            if first_word:
                raise self._stray_word(*first_word)
            self._add_numbers(numbers)
        elif not self._request.is_target and cells.n_unique() > _MOST_TEXTS:
            if mostly_numbers and self._first_word:
                raise self._stray_word(*self._first_word)
            self._give_up()
        else:
            if cells.dtype == pl.String and not self._kind_is_fixed:
                self._numbers_among_words += numbers.count()
                self._first_word = self._first_word or first_word
            self._parts.append(_labels(cells, reader))

    def _holds_codes_as_text(self, cells: pl.Series) -> bool:
        """Whether a file with types gives a few whole numbers as text. Fractions are measurements all the same."""
        if self._file.separator or cells.dtype != pl.String:
            return False
        return cells.n_unique() <= MOST_CATEGORIES and not cells.str.contains(r"\d[.,]\d").any()

    def _add_numbers(self, numbers: pl.Series) -> None:
        if self.origin is None and numbers.count():
            self.origin = numbers.quantile(0.5, "nearest")
        if len(self.distinct_numbers) <= MOST_CODES:
            self.distinct_numbers.update(numbers.drop_nulls().unique().head(MOST_CODES + 1))
        self._parts.append((numbers - (self.origin or 0.0)).clip(-_LARGEST, _LARGEST).cast(pl.Float32))

    def _add_missing(self, count: int) -> None:
        self._parts.append(pl.Series(dtype=pl.Null).extend_constant(None, count))

    def _give_up(self) -> None:
        self.kind = "unusable"
        self._parts = []

    def _numbers(self, cells: pl.Series, reader: CellReader, decimal_is_known: bool) -> pl.Series:
        """`CellReader.number` for a whole batch, with null where a cell is no number."""
        if cells.dtype != pl.String:
            return cells.cast(pl.Float64)
        signs = {sign for sign in ".," if cells.str.contains(sign, literal=True).any()}
        if not signs or (decimal_is_known and signs == {reader.decimal}):  # the usual case, without slow patterns
            pointed = cells.str.replace(",", ".", literal=True) if "," in signs else cells
            plain = pointed.cast(pl.Float64, strict=False)
            if plain.count() == cells.count() or not cells.str.contains("[0-9]").any():
                return plain.fill_nan(None)
        if not decimal_is_known:
            self._refuse_unclear_sign(cells)
        cells = cells.str.replace("\u2212", "-", literal=True)
        is_grouped = cells.str.contains(reader.grouped_number).fill_null(False)
        cells = cells.str.replace_all(reader.group_sign, "").zip_with(is_grouped, cells)
        return cells.str.replace(reader.decimal, ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)

    def _refuse_unclear_sign(self, cells: pl.Series) -> None:
        """1,234 could be a thousand or one. So could 1.234, where semicolons hint at decimal commas."""
        signs = ",." if self._file.separator == ";" else ","
        unclear = cells.filter(cells.str.contains(rf"^[-+]?\d{{1,3}}[{signs}]\d{{3}}$"))
        if len(unclear):
            problem = f"{unclear[0]!r} in column {self.name} could have a decimal or a thousands sign."
            remedy = f"Set task.decimal to '.' or ',', as in {set_argument('decimal', ',')}."
            raise DlstmError(f"{self._file.path}: {problem} {remedy}")

    def _stray_word(self, row: int, word: str) -> DlstmError:
        problem = f"column {self.name} holds numbers, but its row {row:,} has {word[:80]!r}."
        missing = [*self._file.dialect.missing, word[:80]]
        remedy = (
            f"Mend that cell, list it in task.missing if it means no value ({set_argument('missing', missing)}), "
            "or leave the column out of task.inputs."
        )
        return DlstmError(f"{self._file.path}: {problem} {remedy}")


def _is_word(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """Whether each cell holds something that is neither a number nor a usual mark for a missing one."""
    is_word = cells.is_not_null() & ~numbers.is_finite().fill_null(False)
    if is_word.any() and cells.dtype == pl.String:
        is_word &= ~cells.str.to_lowercase().is_in(MISSING_NUMBER_TEXTS).fill_null(False)
    return is_word


def _without(cells: pl.Series, is_missing: pl.Series) -> pl.Series:
    return cells.set(is_missing.fill_null(False), None)


def _labels(cells: pl.Series, reader: CellReader) -> pl.Series:
    """`CellReader.label` for a whole batch."""
    labels = cells.cast(pl.String)
    spellings = labels.drop_nulls().unique()
    tidy = pl.Series([reader.label(spelling) for spelling in spellings], dtype=pl.String)
    return (labels if tidy.equals(spellings) else labels.replace(spellings, tidy)).cast(pl.Categorical)

"""From batches of rows to whole columns of numbers or categories, at four bytes a cell."""

from collections.abc import Mapping

import polars as pl

from dlstm.support.errors import DlstmError
from dlstm.tasks.table.files import TableFile

NUMBER, CATEGORY, UNUSABLE = "number", "category", "unusable"
_MISSING = ["NA", "N/A", "#N/A", "NaN", "NULL", "n/a", "nan", "null"]
_MISSING_NUMBER = [*map(str.lower, _MISSING), "none", "<na>", "?", "-"]
_SPACES = "[ \u00a0\u202f']"
_MOST_CATEGORIES = 1000


def _decimal_sign(mark: str) -> str:
    """A number in which `mark` cannot be grouping thousands."""
    not_three_after = rf"[\d., \u00a0\u202f']*[{mark}](?:\d{{1,2}}|\d{{4,}}|\d+[eE][-+]?\d+)"
    not_three_before = rf"(?:0|\d{{4,}}|\d+(?:[^{mark}\d]\d{{3}})+)[{mark}]\d+"
    return rf"^[-+]?(?:{not_three_after}|{not_three_before})$"


class Column:
    """Numbers are kept as float32 differences from a typical one, so that a large common part costs no precision."""

    def __init__(self, name: str, kind: str | None) -> None:
        self.name, self.kind, self.is_forced = name, kind, kind is not None
        self.origin: float | None = None
        self.parts: list[pl.Series] = []
        self.sample: set[float] = set()  # of the distinct numbers, as they were written
        self.numeric_cells = 0
        self.first_word: tuple[int, str] | None = None

    def add_missing(self, count: int) -> None:
        self.parts.append(pl.Series(dtype=pl.Null).extend_constant(None, count))

    def values(self) -> pl.Series:
        """Call it once: the parts are given up."""
        parts, self.parts = self.parts, []
        kind = pl.Float32 if self.kind == NUMBER else pl.Categorical
        return pl.concat([part.cast(kind) for part in parts]).alias(self.name)


class ColumnReader:
    def __init__(self, file: TableFile, kinds: Mapping[str, str | None], required: set[str]) -> None:
        """`kinds` has the columns to read, each with its kind, or None if its values are to decide."""
        self._file, self._required, self._decimal = file, required, file.dialect.decimal
        self.columns = {name: Column(name, kind) for name, kind in kinds.items()}
        self.rows = 0

    def read(self) -> dict[str, Column]:
        last = pl.DataFrame()
        for frame in self._file.batches():
            last = frame if len(frame) else last
            if not self.rows and self._file.separator:
                self._refuse_units(frame)
            self._decimal = self._decimal or self._decimal_of(frame)
            for column in self.columns.values():
                if column.kind != UNUSABLE:
                    self._add(column, frame[column.name])
            self.rows += len(frame)
        if not self.rows:
            raise DlstmError(f"{self._file.path} has no rows. Give a table with one row for each step.")
        self._refuse_total(last)
        for column in self.columns.values():
            cells = sum(part.count() for part in column.parts)
            if column.first_word and 2 * column.numeric_cells > cells:  # it only began with words
                self._refuse_stray(column, *column.first_word)
        return self.columns

    def _add(self, column: Column, cells: pl.Series) -> None:
        if cells.dtype == pl.String:
            cells = cells.set(cells.is_in([*_MISSING, *self._file.dialect.missing]).fill_null(False), None)
        elif cells.dtype.is_numeric():
            marks = pl.Series(self._file.dialect.missing, dtype=pl.String).cast(pl.Float64, strict=False)
            numbers = cells.cast(pl.Float64)
            cells = cells.set((numbers.is_nan() | numbers.is_in(marks.drop_nulls().to_list())).fill_null(False), None)
        elif cells.dtype not in (pl.Boolean, pl.Null) and not (column.is_forced and cells.dtype.is_temporal()):
            if column.is_forced:
                raise DlstmError(f"{self._file.path}: column {column.name} holds {cells.dtype}. Use numbers or text.")
            column.kind, column.parts = UNUSABLE, []
            return
        if not cells.count():
            column.add_missing(len(cells))
        elif column.is_forced and column.kind == CATEGORY:
            column.parts.append(self._labels(cells))
        else:
            self._add_by_kind(column, cells)

    def _add_by_kind(self, column: Column, cells: pl.Series) -> None:
        numbers = self._numbers(column, cells)
        words = cells.is_not_null() & ~numbers.is_finite().fill_null(False)
        if words.any() and cells.dtype == pl.String:
            words &= ~cells.str.to_lowercase().is_in(_MISSING_NUMBER).fill_null(False)
        first_word = (self.rows + (at := words.arg_true()[0]) + 1, str(cells[at])) if words.any() else None
        mostly_numbers = numbers.count() > words.sum() and cells.dtype != pl.Boolean
        if column.kind is None and (first_word or numbers.count()):
            column.kind = NUMBER if mostly_numbers else CATEGORY
        if column.kind is None:  # nothing but dashes and the like so far
            column.add_missing(len(cells))
        elif column.kind == NUMBER:
            if first_word:
                self._refuse_stray(column, *first_word)
            if column.origin is None and numbers.count():
                column.origin = numbers.quantile(0.5, "nearest")
            if len(column.sample) < 3:
                column.sample.update(numbers.drop_nulls().unique().head(3))
            column.parts.append((numbers - (column.origin or 0.0)).cast(pl.Float32))
        elif column.name not in self._required and cells.n_unique() > _MOST_CATEGORIES:
            if mostly_numbers and column.first_word:
                self._refuse_stray(column, *column.first_word)
            column.kind, column.parts = UNUSABLE, []
        else:
            column.numeric_cells += numbers.count() * (cells.dtype == pl.String)
            column.first_word = column.first_word or first_word
            column.parts.append(self._labels(cells))

    def _labels(self, cells: pl.Series) -> pl.Series:
        """As text, with one spelling for each truth value and each number."""
        labels = cells.cast(pl.String)
        spellings = labels.drop_nulls().unique()
        tidy = spellings.str.replace(r"(?i)^true$", "true").str.replace(r"(?i)^false$", "false")
        tidy = tidy.str.replace(r"^(-?\d+)[.,]0{1,2}$", "$1")
        if self._decimal == ",":
            tidy = tidy.str.replace(r"^(-?\d+),(\d+)$", "$1.$2")
        return (labels if tidy.equals(spellings) else labels.replace(spellings, tidy)).cast(pl.Categorical)

    def _numbers(self, column: Column, cells: pl.Series) -> pl.Series:
        """Null where a cell is no number."""
        if cells.dtype != pl.String:
            return cells.cast(pl.Float64)
        marks = {mark for mark in ".," if cells.str.contains(mark, literal=True).any()}
        if marks <= {self._decimal}:  # the usual case, without the slow patterns below
            pointed = cells.str.replace(",", ".", literal=True) if "," in marks else cells
            plain = pointed.cast(pl.Float64, strict=False)
            if plain.count() == cells.count() or not cells.str.contains("[0-9]").any():
                return plain.fill_nan(None)
        # Without a sign to go by, 1,234 could be either. So could 1.234, where semicolons hint at decimal commas.
        unsure = cells.filter(cells.str.contains(rf"^[-+]?\d{{1,3}}[,{'.' * (self._file.separator == ';')}]\d{{3}}$"))
        if self._decimal is None and len(unsure):
            problem = f"{unsure[0]!r} in column {column.name} could have a decimal or a thousands sign."
            raise DlstmError(f"{self._file.path}: {problem} Set task.decimal to '.' or ','.")
        point, group = (",", r"\.") if self._decimal == "," else (r"\.", ",")
        grouping = rf"(?:{group}|{_SPACES})"
        cells = cells.str.replace("\u2212", "-", literal=True)
        grouped = cells.str.contains(rf"^[-+]?[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+(?:{point}\d*)?$").fill_null(False)
        cells = cells.str.replace_all(grouping, "").zip_with(grouped, cells)
        return cells.str.replace(point, ".").cast(pl.Float64, strict=False).fill_nan(None)

    def _decimal_of(self, frame: pl.DataFrame) -> str | None:
        """The sign that most numbers show to be the decimal one."""
        texts = [cells for name in self.columns if (cells := frame[name]).dtype == pl.String]
        texts = [cells.filter(cells.str.contains_any([".", ","])) for cells in texts]
        votes = {mark: sum(cells.str.contains(_decimal_sign(mark)).sum() for cells in texts) for mark in ".,"}
        return max(votes, key=lambda mark: votes[mark]) if any(votes.values()) else None

    def _refuse_units(self, frame: pl.DataFrame) -> None:
        """A unit such as kg is a stray word anyway. A dash for "no unit" would pass as a missing value."""
        numbers = frame.head(2).select(pl.sum_horizontal(pl.all().str.contains(r"^[-+]?[\d.,]+$"))).to_series()
        numbers_start_late = (numbers > 0).to_list() == [False, True]
        if numbers_start_late and "-" in frame.row(0) and "-" not in self._file.dialect.missing:
            remedy = "If it holds units or remarks, remove it. If it is a step, add '-' to task.missing."
            raise DlstmError(f"{self._file.path}: the row below the header has no numbers. {remedy}")

    def _refuse_total(self, last: pl.DataFrame) -> None:
        for cells in last.select(pl.col(pl.String)):
            summaries = cells.str.contains(r"(?i)^(grand |sub)?(total|sum|summe|mean|average)s?:?$")
            if summaries[-1] and summaries.sum() == 1:
                problem = f"the last row is a summary ({cells[-1]!r} in column {cells.name}), and no step."
                raise DlstmError(f"{self._file.path}: {problem} Remove it.")

    def _refuse_stray(self, column: Column, row: int, word: str) -> None:
        problem = f"column {column.name} holds numbers, but its row {row:,} has {word!r}."
        remedy = "Mend that cell, list it in task.missing if it means no value, or leave the column out of task.inputs."
        raise DlstmError(f"{self._file.path}: {problem} {remedy}")

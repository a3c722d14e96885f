"""Tables of text, which the terminal, Markdown, LaTeX and the report each draw in their own way."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import polars as pl

from dlstm.analysis.costs import COSTS
from dlstm.analysis.ranking import Row, differing_settings
from dlstm.analysis.words import lookahead_text, shown, with_interval

_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "µ": r"$\mu$",
    # At the start of a row, these two would be read as part of the \\ that ends the row before.
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
}


class TextColumn(NamedTuple):
    """A column of a text table: its header, and how to get its cell from a row of data."""

    header: str
    cell: Callable[[Row], Any]
    left_aligned: bool = False  # as words are, and numbers are not


class TextTable(NamedTuple):
    """A table whose cells are already text."""

    headers: list[str]
    rows: list[list[str]]
    left_aligned: list[str]  # the headers of those columns

    @classmethod
    def of(cls, rows: Sequence[Row], columns: Sequence[TextColumn]) -> Self:
        """Return the table that shows these columns of these rows."""
        return cls(
            headers=[column.header for column in columns],
            rows=[[shown(column.cell(row)) for column in columns] for row in rows],
            left_aligned=[column.header for column in columns if column.left_aligned],
        )

    def markdown(self) -> str:
        """Return the table in Markdown."""
        rule = "|" + "".join("---|" if header in self.left_aligned else "--:|" for header in self.headers)
        return "\n".join([_markdown_row(self.headers), rule, *map(_markdown_row, self.rows)])

    def latex(self) -> str:
        """Return the table as a LaTeX `tabular`, which needs the package booktabs."""
        alignment = "".join("l" if header in self.left_aligned else "r" for header in self.headers)
        lines = [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            _latex_row(self.headers),
            r"\midrule",
            *map(_latex_row, self.rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines)


def markdown_text(text: str) -> str:
    """Return text on one line, with whatever Markdown would read as markup escaped."""
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text).replace("\n", " ")


def latex_text(text: str) -> str:
    """Return text on one line, with whatever LaTeX would read as a command escaped."""
    return text.translate(str.maketrans(_LATEX_ESCAPES))


def plain_column(key: str, header: str | None = None, *, left_aligned: bool = False) -> TextColumn:
    """Return a column that shows each row's value for `key` as it is. By default its header is the key."""
    return TextColumn(key if header is None else header, lambda row: row[key], left_aligned)


def two_digit_column(key: str, header: str) -> TextColumn:
    """Return a column that shows each row's value for `key` to two significant digits."""
    return TextColumn(header, lambda row: None if row[key] is None else f"{row[key]:.2g}")


def heading(ranked: pl.DataFrame) -> str:
    """Return the heading for the rows of one variant or group, such as `sine: mse, lower is better`."""
    first = ranked.row(0, named=True)
    label = first.get("group", first["variant"])
    direction = "higher" if first["maximize"] else "lower"
    return f"{label}: {first['metric']}, {direction} is better"


def summary_table(ranked: pl.DataFrame) -> TextTable:
    """Return the sizes and scores of one variant's ranking."""
    return TextTable.of(ranked.to_dicts(), [*_identity_columns(), plain_column("params"), *_score_columns(ranked)])


def score_table(group: pl.DataFrame) -> TextTable:
    """Return the scores of a comparison's group, with their differences from the baseline."""
    columns = [
        *_identity_columns(),
        *_score_columns(group),
        TextColumn("difference", lambda row: with_interval(row, "difference", "+")),
        TextColumn("verdict", _verdict_cell, left_aligned=True),
        plain_column("within_margin", "within margin", left_aligned=True),
    ]
    if "reaches" in group.columns:
        columns.append(plain_column("reaches", left_aligned=True))
    return TextTable.of(group.to_dicts(), columns)


def cost_table(group: pl.DataFrame) -> TextTable:
    """Return every cost of a comparison's group, and which rows are on the Pareto front."""
    columns = [
        plain_column("rank", "#"),
        plain_column("name", "architecture", left_aligned=True),
        plain_column("params"),
        plain_column("flops", "FLOPs"),
        _measured_column("forward", "forward µs"),
        _measured_column("training", "training µs"),
        _measured_column("stream", "stream µs"),
        _measured_column("memory", "MB", unit=1e6),
        TextColumn("lookahead", lambda row: lookahead_text(row["lookahead"])),
        TextColumn("Pareto", lambda row: "yes" if row["pareto"] else "", left_aligned=True),
    ]
    return TextTable.of(group.to_dicts(), columns)


def _identity_columns() -> list[TextColumn]:
    return [
        plain_column("rank", "#"),
        TextColumn("architecture", _architecture_cell, left_aligned=True),
        TextColumn("lookahead", lambda row: lookahead_text(row["lookahead"])),
    ]


def _score_columns(ranked: pl.DataFrame) -> list[TextColumn]:
    return [
        *(plain_column(setting, setting.removeprefix("learning_")) for setting in differing_settings(ranked)),
        TextColumn("seeds", _seeds_cell),
        plain_column("valid_score", "valid"),
        TextColumn("test", lambda row: with_interval(row, "test_score")),
    ]


def _architecture_cell(row: Row) -> str:
    """Return the architecture's name, with a star if the search found it."""
    if row["origin"] == "finalist":
        return f"{row['architecture']} *"
    return row["architecture"]


def _verdict_cell(row: Row) -> str | None:
    """Return the verdict, which is softened for a loss that is real but shown to be within the margin."""
    if row["verdict"] == "worse" and row["within_margin"] == "yes":
        return "slightly behind"
    return row["verdict"]


def _seeds_cell(row: Row) -> str:
    """Return the number of seeds, or `2/3` if only two of three have a score."""
    if row["complete"] < row["seeds"]:
        return f"{row['complete']}/{row['seeds']}"
    return str(row["seeds"])


def _measured_column(cost: str, header: str, unit: float = 1) -> TextColumn:
    """Return a column that shows a measured cost to three digits."""

    def cell(row: Row) -> float | None:
        amount = row[COSTS[cost].column]
        return None if amount is None else float(f"{amount / unit:.3g}")

    return TextColumn(header, cell)


def _markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(markdown_text, cells))} |"


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(latex_text, cells)) + r" \\"

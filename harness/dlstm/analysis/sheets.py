"""A table of text, which the terminal, Markdown, LaTeX and the report each draw in their own way."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from dlstm.analysis.costs import COSTS
from dlstm.analysis.ranking import differing_settings
from dlstm.analysis.words import lookahead_text, shown, with_interval

Row = Mapping[str, Any]

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"µ": r"$\mu$", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"} | {"\n": " "}


class Column(NamedTuple):
    header: str
    cell: Callable[[Row], Any]
    is_words: bool = False


class Sheet(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    words: list[str]  # the headers of the columns that are not numbers

    @classmethod
    def of(cls, rows: Sequence[Row], columns: Sequence[Column]) -> "Sheet":
        cells = [[shown(column.cell(row)) for column in columns] for row in rows]
        return cls([column.header for column in columns], cells, [c.header for c in columns if c.is_words])

    def markdown(self) -> str:
        rule = "|" + "".join("---|" if header in self.words else "--:|" for header in self.headers)
        header, *rows = (f"| {' | '.join(map(markdown_text, row))} |" for row in (self.headers, *self.rows))
        return "\n".join([header, rule, *rows])

    def latex(self) -> str:
        """It needs the booktabs package."""
        header, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in (self.headers, *self.rows))
        alignment = "".join("l" if each in self.words else "r" for each in self.headers)
        start = rf"\begin{{tabular}}{{{alignment}}}"
        return "\n".join([start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text).replace("\n", " ")


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def field(name: str, header: str | None = None, *, is_words: bool = False) -> Column:
    return Column(name if header is None else header, lambda row: row[name], is_words)


def ranking_columns(ranked: pl.DataFrame) -> list[Column]:
    """For the rows of one variant's ranking."""
    return [
        Column("architecture", lambda row: row["architecture"] + " *" * (row["origin"] == "finalist"), True),
        Column("ahead", lambda row: lookahead_text(row["lookahead"])),
        *(field(name, name.removeprefix("learning_")) for name in differing_settings(ranked)),
        Column(
            "seeds", lambda row: f"{row['complete']}/{row['seeds']}" if row["complete"] < row["seeds"] else row["seeds"]
        ),
        field("valid_score", "valid"),
        Column("test", lambda row: with_interval(row, "test_score")),
    ]


def score_sheet(group: pl.DataFrame, *, with_margin: bool) -> Sheet:
    """Of a group of a comparison."""
    difference = Column("difference", lambda row: with_interval(row, "difference", "+"))
    columns = [field("rank", "#"), *ranking_columns(group), difference, field("verdict", is_words=True)]
    return Sheet.of(group.to_dicts(), columns + [field("within_margin", "within margin", is_words=True)] * with_margin)


def cost_sheet(group: pl.DataFrame) -> Sheet:
    def rounded(header: str, cost: str, unit: float = 1) -> Column:
        column = COSTS[cost].column
        return Column(header, lambda row: row[column] and float(f"{row[column] / unit:.3g}"))

    columns = [
        *(field("rank", "#"), field("name", "architecture", is_words=True), field("params"), field("flops", "FLOPs")),
        *(rounded(f"{cost} µs", cost) for cost in ("forward", "training", "stream")),
        rounded("MB", "memory", 1e6),
        Column("wait", lambda row: lookahead_text(row["lookahead"])),
        Column("Pareto", lambda row: "yes" * row["pareto"], True),
    ]
    return Sheet.of(group.to_dicts(), columns)


def heading(group: pl.DataFrame) -> str:
    first = group.row(0, named=True)
    direction = "higher" if first["maximize"] else "lower"
    return f"{first.get('group', first['variant'])}: {first['metric']}, {direction} is better"

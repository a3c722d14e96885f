"""`dlstm compare`: a comparison for the terminal, or as CSV, Markdown or LaTeX."""

import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from dlstm.analysis.comparison import Comparison, compare
from dlstm.analysis.text_tables import TextTable, cost_table, heading, latex_text, markdown_text, score_table
from dlstm.analysis.unsettled import OpenPoint
from dlstm.cli.arguments import add_criteria, add_folders, add_format, add_max_lookahead
from dlstm.cli.output import console, print_answers, table
from dlstm.spec.fields import whole
from dlstm.support.errors import DlstmError
from dlstm.support.spreadsheets import spreadsheet_safe

_FIRST_IN_CSV = ("group", "rank", "architecture", "seeds", "complete", "^valid_.*$", "^test_.*$", "baseline")
_TERMINAL_ROWS = 40
_ALL_ROWS = 10**9
_CODE_INDENT = " " * 6  # of a code block inside an item of a Markdown list


class _PrintedGroup(NamedTuple):
    """All that is printed about one group."""

    title: str
    tables: Sequence[TextTable]
    legend: str  # how to read the tables
    answers: Mapping[str, Sequence[str]]  # by question
    open_points: Sequence[OpenPoint]

    @property
    def sentences(self) -> list[str]:
        return [sentence for sentences in self.answers.values() for sentence in sentences]


def add_arguments(command: ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = command.add_argument
    add_folders(command)
    add_criteria(command, "the best")
    add_max_lookahead(command)
    add("--reach", metavar="SCORE", help="name the cheapest network that is shown to reach this test score")
    add(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="make a table for each value of this column of trials; may be repeated",
    )
    add("--top", metavar="N", help=f"the most rows in each table (default: all, or {_TERMINAL_ROWS} in format table)")
    add_format(command, ["table", "csv", "markdown", "latex"])


def run(arguments: Namespace) -> None:
    """Print the comparison."""
    top = _TERMINAL_ROWS if arguments.format == "table" else _ALL_ROWS
    if arguments.top is not None:
        top = whole(1, _ALL_ROWS)("top", arguments.top)
    comparison = compare(
        arguments.folders,
        baseline=arguments.baseline,
        by=[column for typed in arguments.by for column in typed.split(",")],
        margin=arguments.margin,
        cost=arguments.cost,
        max_lookahead=arguments.max_lookahead,
        reach=arguments.reach,
    )
    if comparison.table.is_empty():
        raise DlstmError(
            "No listed architecture or finalist has ended yet, and only those are compared. "
            "Wait for the sweep, or run it again if it was stopped."
        )
    if arguments.format == "csv":
        print(_csv(comparison, top), end="")
        return
    print_group = {"table": _print_terminal, "markdown": _print_markdown, "latex": _print_latex}[arguments.format]
    for group in comparison.groups():
        rows = group.head(top)
        label = group["group"][0]
        tables = [score_table(rows), cost_table(rows)]
        answers, open_points = comparison.sentences(label), comparison.open_points(label)
        print_group(_PrintedGroup(heading(group), tables, _legend(group, top), answers, open_points))


def _csv(comparison: Comparison, top: int) -> str:
    """Return every number of the comparison. The column `score_notes` is there only if some variant has notes."""
    rows = comparison.table.filter(pl.col("rank") <= top).drop("config", "name", "first_trial", "best_trial")
    rows = rows.select(*_FIRST_IN_CSV, pl.exclude(_FIRST_IN_CSV))
    notes = {label: " ".join(sentences) for label, sentences in comparison.score_notes.items() if sentences}
    if notes:
        rows = rows.with_columns(score_notes=pl.col("variant").replace_strict(notes, default=None))
    return spreadsheet_safe(rows).write_csv()


def _legend(group: pl.DataFrame, top: int) -> str:
    notes = ["Ranked on validation. ± is a 95% interval."]
    if "finalist" in group["origin"].head(top):
        notes.append("* marks an architecture that the search found.")
    if group["baseline"].count() == 0:
        notes.append("The baseline has no score on this task.")
    elif "baseline" not in group["verdict"].head(top):
        notes.append(f"Differences are from {group['baseline'][0]}.")
    if len(group) > top:
        notes.append(f"These are the first {top:,} of {len(group):,} rows; --top {len(group)} shows them all.")
    return " ".join(notes)


def _print_terminal(group: _PrintedGroup) -> None:
    out = console()
    out.print(f"{group.title}\n", style="bold")
    for text_table in group.tables:
        out.print(table(*text_table), "")
    out.print(f"{group.legend}\n")
    print_answers(out, group.answers, group.open_points)


def _print_markdown(group: _PrintedGroup) -> None:
    bullets = "".join(f"- {markdown_text(note)}\n" for note in [group.legend, *group.sentences])
    for point in group.open_points:
        bullets += f"- {markdown_text(point.text)}"
        bullets += ".\n" if point.command is None else f":\n\n{textwrap.indent(point.command, _CODE_INDENT)}\n\n"
    print(f"### {markdown_text(group.title)}", *map(TextTable.markdown, group.tables), bullets, sep="\n\n")


def _print_latex(group: _PrintedGroup) -> None:
    """Print a table for a paper, whose caption has no use for commands."""
    caption = latex_text(" ".join([f"{group.title}.", *group.sentences, group.legend]))
    body = "\n\n\\medskip\n".join(map(TextTable.latex, group.tables))
    print(r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}", body, "\\end{table}\n", sep="\n")

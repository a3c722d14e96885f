"""`dlstm compare`: a comparison for the terminal, or as CSV, Markdown or LaTeX."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import polars as pl

from dlstm.analysis.comparison import Comparison, compare
from dlstm.analysis.costs import COSTS
from dlstm.analysis.text_tables import TextTable, cost_table, heading, latex_text, markdown_text, score_table
from dlstm.cli.arguments import add_folders, add_format, add_margin
from dlstm.cli.output import console, table
from dlstm.spec.fields import whole
from dlstm.support.errors import DlstmError
from dlstm.support.spreadsheets import spreadsheet_safe

_FIRST_IN_CSV = ("group", "rank", "architecture", "seeds", "complete", "^valid_.*$", "^test_.*$", "baseline")
_TERMINAL_ROWS = 40
_ALL_ROWS = 10**9


def add_arguments(command: ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = command.add_argument
    add_folders(command)
    add(
        "--baseline",
        metavar="NAME",
        help="the family or architecture that differences are taken from (default: the best)",
    )
    add_margin(command)
    add("--cost", metavar="|".join(COSTS), help="the cost for the Pareto front and the cheapest (default: forward)")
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
        tables = [score_table(rows, with_margin=arguments.margin is not None), cost_table(rows)]
        print_group(heading(group), tables, _notes(comparison, group, top))


def _csv(comparison: Comparison, top: int) -> str:
    """Return every number of the comparison. The column `score_notes` is there only if some variant has notes."""
    rows = comparison.table.filter(pl.col("rank") <= top).drop("config", "name", "first_trial", "best_trial")
    rows = rows.select(*_FIRST_IN_CSV, pl.exclude(_FIRST_IN_CSV))
    notes = {label: " ".join(sentences) for label, sentences in comparison.score_notes.items() if sentences}
    if notes:
        rows = rows.with_columns(score_notes=pl.col("variant").replace_strict(notes, default=None))
    return spreadsheet_safe(rows).write_csv()


def _notes(comparison: Comparison, group: pl.DataFrame, top: int) -> list[str]:
    """Return the sentences below a group's tables: its findings, and how to read the tables."""
    notes = comparison.findings(group)
    if group["baseline"].count() == 0:
        notes.append("The baseline has no score on this task.")
    if len(group) > top:
        notes.append(f"These are the first {top:,} of {len(group):,} rows; --top {len(group)} shows them all.")
    key = "Ranked on validation. ± is a 95% interval."
    if "finalist" in group["origin"].head(top):
        key += " * marks an architecture that the search found."
    return [*notes, key]


def _print_terminal(title: str, tables: Sequence[TextTable], notes: Sequence[str]) -> None:
    out = console()
    out.print(f"{title}\n", style="bold")
    for text_table in tables:
        out.print(table(*text_table), "")
    out.print("\n".join(notes) + "\n")


def _print_markdown(title: str, tables: Sequence[TextTable], notes: Sequence[str]) -> None:
    bullets = "".join(f"- {markdown_text(note)}\n" for note in notes)
    print(f"### {markdown_text(title)}", *map(TextTable.markdown, tables), bullets, sep="\n\n")


def _print_latex(title: str, tables: Sequence[TextTable], notes: Sequence[str]) -> None:
    caption = latex_text(" ".join([f"{title}.", *notes]))
    body = "\n\n\\medskip\n".join(map(TextTable.latex, tables))
    print(r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}", body, "\\end{table}\n", sep="\n")

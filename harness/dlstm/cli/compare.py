"""`dlstm compare`"""

from argparse import ArgumentParser, Namespace

import polars as pl

from dlstm.analysis.comparison import Comparison, compare
from dlstm.analysis.costs import COSTS
from dlstm.analysis.sheets import Sheet, cost_sheet, heading, latex_text, markdown_text, score_sheet
from dlstm.cli.output import console, table
from dlstm.spec.fields import whole
from dlstm.support.errors import DlstmError
from dlstm.support.spreadsheets import spreadsheet_safe

_KEY = "Ranked on validation. ± is a 95% interval."
_FIRST_IN_CSV = ("group", "rank", "architecture", "seeds", "complete", "^valid_.*$", "^test_.*$", "baseline")
_TERMINAL_ROWS = 40


def add_arguments(command: ArgumentParser) -> None:
    add = command.add_argument
    add("folders", nargs="+", metavar="DIR", help="results folders")
    add("--baseline", metavar="NAME", help="a family or an architecture's name (default: the best)")
    add("--margin", metavar="M", help="how much worse still counts as the same, such as 0.003 or 5%%")
    add("--cost", metavar="|".join(COSTS), help="for the Pareto front and the cheapest model (default: forward)")
    add("--by", action="append", default=[], metavar="COLUMN", help="a table for each value; may be repeated")
    add("--top", metavar="N", help=f"rows in each table (default: all, or {_TERMINAL_ROWS} in the format table)")
    add("--format", type=str.lower, choices=["table", "csv", "markdown", "latex"], default="table")


def run(arguments: Namespace) -> None:
    top = _TERMINAL_ROWS if arguments.format == "table" else 10**9
    top = top if arguments.top is None else whole(1, 10**9)("top", arguments.top)
    by = [column for each in arguments.by for column in each.split(",")]
    found = compare(arguments.folders, baseline=arguments.baseline, by=by, margin=arguments.margin, cost=arguments.cost)
    if found.table.is_empty():
        raise DlstmError("No listed architecture or finalist has ended yet, and only those are compared.")
    if arguments.format == "csv":
        rows = found.table.filter(pl.col("rank") <= top).drop("config", "name", "first_trial", "best_trial")
        print(spreadsheet_safe(rows.select(*_FIRST_IN_CSV, pl.exclude(_FIRST_IN_CSV))).write_csv(), end="")
        return
    for group in found.groups():
        sheets = score_sheet(group.head(top), with_margin=arguments.margin is not None), cost_sheet(group.head(top))
        _WRITERS[arguments.format](heading(group), sheets, _notes(found, group, top))


def _notes(found: Comparison, group: pl.DataFrame, top: int) -> list[str]:
    key = _KEY + " * marks a find of the search." * ("finalist" in group["origin"].head(top))
    cut = [f"{len(group) - top:,} more rows are left out; --top shows them."] * (len(group) > top)
    unmatched = ["The baseline has no score on this task."] * (not group["baseline"].count())
    return [*found.findings(group), *unmatched, *cut, key]


def _terminal(title: str, sheets: tuple[Sheet, ...], notes: list[str]) -> None:
    out = console()
    out.print(f"{title}\n", style="bold")
    for sheet in sheets:
        out.print(table(*sheet), "")
    out.print("\n".join(notes) + "\n")


def _markdown(title: str, sheets: tuple[Sheet, ...], notes: list[str]) -> None:
    points = "".join(f"- {markdown_text(note)}\n" for note in notes)
    print(f"### {markdown_text(title)}", *map(Sheet.markdown, sheets), points, sep="\n\n")


def _latex(title: str, sheets: tuple[Sheet, ...], notes: list[str]) -> None:
    caption = rf"\caption{{{latex_text(' '.join([f'{title}.', *notes]))}}}"
    body = "\n\n\\medskip\n".join(map(Sheet.latex, sheets))
    print(r"\begin{table}", r"\centering\small", caption, body, "\\end{table}\n", sep="\n")


_WRITERS = {"table": _terminal, "markdown": _markdown, "latex": _latex}

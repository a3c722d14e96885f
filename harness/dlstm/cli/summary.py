"""What a finished sweep prints: a ranking for each variant of the task, and the commands to try next."""

import shlex

import polars as pl
from rich.console import Console
from rich.text import Text

from dlstm.analysis.ranking import little_learned, ranking
from dlstm.analysis.sheets import Sheet, field, heading, ranking_columns
from dlstm.analysis.words import lookahead_text, shown
from dlstm.cli.output import console, table
from dlstm.results.reader import Results
from dlstm.support.errors import DlstmError

_MOST_ROWS = 25
_BAR = 24


def print_summary(results: Results) -> None:
    out, trials = console(), results.trials
    for ranked in ranking(trials).partition_by("variant"):
        if notes := results.manifest["notes"].get(ranked["variant"][0]):
            out.print("What was done with the data", style="bold")
            out.print("".join(f"  {note}\n" for note in notes))
        _print_ranking(out, ranked)
        _print_lookahead(out, ranked.drop_nulls("test_score"))
        for warning in little_learned(ranked):
            out.print(f"{warning}\n", style="bold")
    counts = trials["status"].value_counts().sort("status").iter_rows()
    out.print(f"{len(trials)} trials: {', '.join(f'{count} {status}' for status, count in counts)}.")
    if (trials["status"] == "failed").all():
        raise DlstmError(f"Every trial failed. The first: {trials['error'][0]}")

    folder = shlex.quote(str(results.path))
    commands = [f"report {folder}", f"compare {folder}", f"query {folder} best"]
    commands += [f"query {folder} failures"] * bool(trials["error"].count())
    commands += [f"blocks {folder}"] * results.blocks["extra"].any()
    commands += [f"ui {folder}"] + [f"export {folder} best"] * (trials["variant"].n_unique() == 1)
    out.print("\nNext:", style="bold")
    out.print("\n".join(f"  dlstm {command}" for command in commands), soft_wrap=True)


def _print_ranking(out: Console, ranked: pl.DataFrame) -> None:
    top = ranked.head(_MOST_ROWS).with_row_index("rank", 1)
    out.print(heading(ranked), style="bold")
    out.print(
        f"Ranked on validation; ± is a 95% interval. A constant answer scores {shown(top['trivial_score'][0])}.\n"
    )
    name, ahead, *rest = ranking_columns(top)
    out.print(table(*Sheet.of(top.to_dicts(), [field("rank", "#"), name, ahead, field("params"), *rest])))
    if len(ranked) > _MOST_ROWS:
        out.print(f"and {len(ranked) - _MOST_ROWS} more")
    out.print("* found by the search\n" if "finalist" in top["origin"] else "")


def _print_lookahead(out: Console, ranked: pl.DataFrame) -> None:
    """Bars for the best architecture at each lookahead, where there are enough of those to show a shape."""
    best = ranked.unique("lookahead", keep="first").sort("lookahead", nulls_last=True).to_dicts()
    if len(best) < 3:
        return
    name = "error rate" if best[0]["metric"] == "accuracy" else best[0]["metric"]
    errors = [1 - row["test_score"] if name == "error rate" else row["test_score"] for row in best]
    mark, scale = "█" if out.encoding.startswith("utf") else "#", _BAR / (max(errors) or 1)
    rows = (
        [lookahead_text(row["lookahead"]), error, Text(mark * round(error * scale), "cyan"), row["architecture"]]
        for row, error in zip(best, errors, strict=True)
    )
    out.print(f"Test {name} of the best architecture at each lookahead", style="bold")
    out.print(table(["ahead", name, "", "architecture"], rows, left=["", "architecture"]), "")

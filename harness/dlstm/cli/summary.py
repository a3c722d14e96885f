"""What a finished sweep prints: a ranking for each variant of the task, and the commands to try next."""

import shlex

import polars as pl
from rich.console import Console
from rich.text import Text

from dlstm.analysis.ranking import differing_settings, ranking
from dlstm.cli.output import console, lookahead_text, shown, table
from dlstm.results.reader import Results
from dlstm.spec.errors import DlstmError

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
    counts = trials["status"].value_counts().sort("status").iter_rows()
    out.print(f"{len(trials)} trials: {', '.join(f'{count} {status}' for status, count in counts)}.")
    if (trials["status"] == "failed").all():
        raise DlstmError(f"Every trial failed. The first: {trials['error'][0]}")

    folder = shlex.quote(str(results.path))
    order = "DESC" if trials["maximize"][0] else "ASC"
    queries = [f"SELECT architecture, origin, valid_score FROM trials ORDER BY valid_score {order} NULLS LAST LIMIT 9"]
    if results.blocks["extra"].any():
        queries.append("SELECT source, target, avg(rms), avg(ablation) FROM blocks WHERE extra GROUP BY source, target")
    if trials["error"].count():
        queries.append("SELECT trial, architecture, error FROM trials WHERE error IS NOT NULL")
    out.print("\nNext:", style="bold")
    export = [f"export {folder} best"] * (trials["variant"].n_unique() == 1)
    for command in [*(f'query {folder} "{sql}"' for sql in queries), f"ui {folder}", *export]:
        out.print(f"  dlstm {command}", soft_wrap=True)


def _print_ranking(out: Console, ranked: pl.DataFrame) -> None:
    first, settings = ranked.row(0, named=True), differing_settings(ranked)
    direction = "higher" if first["maximize"] else "lower"
    out.print(f"{first['variant']}: {first['metric']}, {direction} is better", style="bold")
    out.print(
        f"Ranked by the mean over seeds on validation. A constant answer scores {shown(first['trivial_score'])}.\n"
    )
    rows = (
        [
            rank,
            row["architecture"] + " *" * (row["origin"] == "finalist"),
            lookahead_text(row["lookahead"]),
            row["params"],
            *(row[name] for name in settings),
            row["seeds"] if row["complete"] == row["seeds"] else f"{row['complete']}/{row['seeds']}",
            row["valid_score"],
            row["test_score"],
            row["test_std"] and f"{row['test_std']:.2g}",
        ]
        for rank, row in enumerate(ranked.head(_MOST_ROWS).iter_rows(named=True), 1)
    )
    names = ["rate" if name == "learning_rate" else name for name in settings]
    headers = ["#", "architecture", "ahead", "params", *names, "seeds", "valid", "test", "sd"]
    out.print(table(headers, rows, left=["architecture"]))
    if len(ranked) > _MOST_ROWS:
        out.print(f"and {len(ranked) - _MOST_ROWS} more")
    out.print("* found by the search\n" if "finalist" in ranked["origin"].head(_MOST_ROWS) else "")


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

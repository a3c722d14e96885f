"""What a finished sweep prints: each task variant's ranking and answers, and the commands to try next."""

import shlex
from collections.abc import Sequence

import polars as pl
from rich.console import Console
from rich.text import Text

from dlstm.analysis.answers import MOST_NETWORKS, all_open_points, all_sentences
from dlstm.analysis.blocks import Blocks
from dlstm.analysis.comparison import compare
from dlstm.analysis.ranking import DIRECTION, HAS_SCORE, winners
from dlstm.analysis.text_tables import heading, summary_table
from dlstm.analysis.words import lookahead_text, shown
from dlstm.cli.output import console, print_answers, table
from dlstm.results.reader import Results
from dlstm.support.errors import DlstmError

_MOST_ROWS = 25
_LEAST_BARS = 3  # fewer show no shape
_LONGEST_BAR = 24


def print_summary(results: Results) -> None:
    """Print the summary of a results folder. Raises DlstmError if all of its trials failed."""
    out = console()
    trials = results.trials
    comparison = compare(results)
    ranked = comparison.table
    blocks = Blocks(results)
    for (label,), rows in ranked.group_by("variant", maintain_order=True):
        _print_data_notes(out, results.manifest["notes"].get(label, []))
        _print_ranking(out, rows, comparison.score_notes.get(label, []))
        _print_lookahead_bars(out, rows.filter(HAS_SCORE))
        notes = comparison.score_notes.get(label, [])  # they stand below the ranking already
        networks = blocks.networks(variant=label, most=MOST_NETWORKS)
        answers = {
            question: [sentence for sentence in sentences if sentence not in notes]
            for question, sentences in all_sentences(label, comparison, networks).items()
        }
        print_answers(out, answers, all_open_points(label, comparison, networks))
    counts = [f"{count} {status}" for status, count in trials["status"].value_counts().sort("status").rows()]
    out.print(f"{len(trials)} trials: {', '.join(counts)}.")
    if (trials["status"] == "failed").all():
        remedy = "Mend the cause, and run the same command again."
        raise DlstmError(f"Every trial failed. {remedy} The last error: {trials['error'][-1]}")
    out.print("\nNext:", style="bold")
    for command in _next_commands(results, trials, ranked):
        out.print(f"  dlstm {command}", soft_wrap=True)


def _print_data_notes(out: Console, notes: Sequence[str]) -> None:
    if notes:
        out.print("What was done with the data", style="bold")
        out.print("".join(f"  {note}\n" for note in notes))


def _print_ranking(out: Console, ranked: pl.DataFrame, score_notes: Sequence[str]) -> None:
    top = ranked.head(_MOST_ROWS)
    constant_score = shown(top["trivial_score"][0])
    out.print(heading(ranked), style="bold")
    out.print(f"Ranked on validation; ± is a 95% interval. A constant answer scores {constant_score}.\n")
    out.print(table(*summary_table(top)))
    if len(ranked) > len(top):
        out.print(f"and {len(ranked) - len(top)} more")
    if "finalist" in top["origin"]:
        out.print("* found by the search")
    for note in score_notes:
        out.print(note, style="bold")
    out.print()


def _print_lookahead_bars(out: Console, scored: pl.DataFrame) -> None:
    """Print the best architecture at each lookahead, with a bar for how far its test score is behind the best."""
    rows = scored.unique("lookahead", keep="first").sort("lookahead", nulls_last=True)
    if len(rows) < _LEAST_BARS:
        return
    gain = DIRECTION * (pl.col("test_score") - pl.col("trivial_score"))
    shortfall = gain.max() - gain
    # A full bar is at least a tenth of the gain over a constant answer, so that noise does not look like a cliff.
    full_bar = pl.max_horizontal(shortfall.max(), gain.max() / 10)
    rows = rows.with_columns(bar_length=(_LONGEST_BAR * shortfall / full_bar).fill_nan(0).round().cast(int))

    mark = "█" if out.encoding.startswith("utf") else "#"
    cells = [
        [lookahead_text(lookahead), score, Text(mark * length, "cyan"), name]
        for lookahead, score, length, name in rows.select(
            "lookahead", "test_score", "bar_length", "architecture"
        ).rows()
    ]
    metric = rows["metric"][0]
    words = ["behind the best", "architecture"]
    out.print(f"Test {metric} of the best architecture at each lookahead", style="bold")
    out.print(table(["lookahead", metric, *words], cells, left=words), "")


def _next_commands(results: Results, trials: pl.DataFrame, ranked: pl.DataFrame) -> list[str]:
    """Return the commands that have something to show for this folder."""
    folder = shlex.quote(str(results.path))
    best = winners(ranked)
    commands = [f"report {folder}"]
    if not best.is_empty():
        commands += [f"compare {folder}", f"query {folder} best"]
    if trials["error"].count():
        commands.append(f"query {folder} failures")
    has_taps = not ranked.filter(pl.max_horizontal("input_taps", "output_taps") > 1).is_empty()
    if has_taps or results.blocks["extra"].any():
        commands.append(f"blocks {folder}")
    commands.append(f"ui {folder}")
    if len(best) == 1:  # with several variants, `best` names no single trial
        commands.append(f"export {folder} best")
    return commands

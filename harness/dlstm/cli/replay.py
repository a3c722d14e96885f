"""`dlstm replay`"""

from __future__ import annotations

import statistics
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from dlstm.cli.arguments import add_folder
from dlstm.spec.fields import number, whole
from dlstm.spec.search import PRUNERS, SAMPLERS, Strategy, strategy_rule
from dlstm.support.errors import SpecError

if TYPE_CHECKING:
    from dlstm.search.replay.repeats import Comparison

_PICTURES = (".png", ".svg", ".pdf")


def add_arguments(command: ArgumentParser) -> None:
    add_folder(command)
    add = command.add_argument
    purpose = (
        f"what to compare with random search; may be repeated (default: {Strategy()}). "
        f"Samplers: {', '.join(SAMPLERS)}. Pruners: {', '.join(PRUNERS)}"
    )
    add("--search", dest="strategies", action="append", metavar="SAMPLER+PRUNER", help=purpose)
    add("--repeats", default=200, metavar="N", help="of each search (default: 200)")
    add("--top", default=2, metavar="PERCENT", help="a search ends when it finds one of these best (default: 2)")
    add("--plot", type=Path, metavar="FILE", help=f"{', '.join(_PICTURES)} (default: replay.png in the folder)")
    add("--workers", metavar="N", help="how many processes (default: one for each core)")
    command.epilog = "Make the folder with: dlstm sweep SPEC --out DIR --set search.trials=all"


def run(arguments: Namespace) -> None:
    strategies = [strategy_rule("--search", each) for each in arguments.strategies or [Strategy()]]
    repeats, percent = whole(2, 100_000)("--repeats", arguments.repeats), number(0, 100)("--top", arguments.top)
    workers = arguments.workers and whole(1, 1024)("--workers", arguments.workers)
    if arguments.plot and not (arguments.plot.suffix.lower() in _PICTURES and arguments.plot.parent.is_dir()):
        remedy = f"name a file that ends in one of {', '.join(_PICTURES)}, in a folder that exists."
        raise SpecError("--plot", str(arguments.plot), remedy)

    from joblib import cpu_count

    from dlstm.results.reader import Results
    from dlstm.search.replay.plot import regret_figure
    from dlstm.search.replay.recordings import read_tables
    from dlstm.search.replay.repeats import compare

    results, comparisons = Results(arguments.folder), []
    for table in read_tables(results):
        print(f"Replaying {table.label}, {repeats} times for each search.", file=sys.stderr)
        comparisons.append(compare(table, strategies, repeats, percent, min(workers or cpu_count(), repeats)))
        _print(comparisons[-1])
    from dlstm.report.canvas import styled

    with styled():
        regret_figure(comparisons).savefig(plot := arguments.plot or results.path / "replay.png", dpi=110)
    print(f"Plot: {plot}")


def _print(comparison: Comparison) -> None:
    from dlstm.analysis.intervals import mean_half_width
    from dlstm.analysis.words import shown
    from dlstm.cli.output import console, table
    from dlstm.search.replay.repeats import BASELINE

    out, (recorded, percent, repeats) = console(), comparison
    top = recorded.top_regrets(percent)
    out.print(f"{recorded.label}: training steps to find one of the best {percent:g}%", style="bold")
    out.print(
        f"That is {len(top):,} of {len(recorded.recordings):,} configurations, within {shown(top[-1])} "
        f"of the best validation {recorded.metric}, {shown(recorded.best_score)}.\n"
    )
    baselines, rows = (statistics.fmean(each.steps for each in repeats[BASELINE]), recorded.uniform_steps(percent)), []
    for strategy, some in repeats.items():
        steps, missed = [each.steps for each in some], sum(not each.found for each in some)
        mean, error = statistics.fmean(steps), mean_half_width(steps)
        deciles, trials = statistics.quantiles(steps, n=10, method="inclusive"), [each.trials for each in some]
        spread = (f"{value:,.0f}" for value in (mean, error, deciles[4], deciles[8]))
        shares = (f"{mean / baseline:.2f}" for baseline in baselines)
        rows.append([str(strategy), *spread, *shares, round(statistics.fmean(trials)), missed])
    headers = ["search", "mean", "95% +-", "median", "9 in 10", "of random", "of shuffled", "trials", "missed"]
    out.print(table(headers, rows, left=["search"]), "")
    if any(row[-1] for row in rows):
        out.print("A search that missed had pruned all of the best. It counts with the steps that it took to try all.")
    out.print(f"Going through the table in a shuffled order takes {baselines[1]:,.0f} on average.\n")

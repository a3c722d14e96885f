"""`dlstm replay`: compare samplers and pruners on an exhaustive sweep, without training."""

from __future__ import annotations

import statistics
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dlstm.cli.arguments import add_folder
from dlstm.spec.fields import number, whole
from dlstm.spec.search import PRUNERS, SAMPLERS, Strategy, strategy_rule
from dlstm.support.errors import SpecError

if TYPE_CHECKING:
    from dlstm.runner.replay import StrategyComparison
    from dlstm.search.replay import ReplayedSearch

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_HEADERS = ["search", "mean", "95% +-", "median", "9 in 10", "÷ random", "÷ shuffled", "trials", "missed"]


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_folder(command)
    add = command.add_argument
    purpose = (
        f"what to compare with random search; may be repeated (default: {Strategy()}). "
        f"Samplers: {', '.join(SAMPLERS)}. Pruners: {', '.join(PRUNERS)}"
    )
    add("--search", dest="strategies", action="append", metavar="SAMPLER+PRUNER", help=purpose)
    add("--repeats", default=200, metavar="N", help="of each search (default: 200)")
    add("--top", default=2, metavar="PERCENT", help="a search ends when it finds one of these best (default: 2)")
    add("--plot", type=Path, metavar="FILE", help=f"{', '.join(_PLOT_SUFFIXES)} (default: replay.png in the folder)")
    add("--workers", metavar="N", help="how many processes (default: one for each core)")
    command.epilog = "Make the folder with: dlstm sweep SPEC --out DIR --set search.trials=all"


def run(arguments: Namespace) -> None:
    """Print a table for each variant, and write the plot."""
    strategies = [strategy_rule("--search", typed) for typed in arguments.strategies or [Strategy()]]
    repeats = whole(2, 100_000)("--repeats", arguments.repeats)
    percent = number(0, 100)("--top", arguments.top)
    workers = None if arguments.workers is None else whole(1, 1024)("--workers", arguments.workers)
    if arguments.plot and not (arguments.plot.suffix.lower() in _PLOT_SUFFIXES and arguments.plot.parent.is_dir()):
        remedy = f"name a file that ends in one of {', '.join(_PLOT_SUFFIXES)}, in a folder that exists."
        raise SpecError("--plot", str(arguments.plot), remedy)

    from dlstm.results.reader import Results
    from dlstm.runner.replay import compare_strategies, read_recorded_sweeps, save_plot

    results = Results(arguments.folder)
    comparisons = []
    for recorded in read_recorded_sweeps(results):
        print(f"Replaying {recorded.label}, {repeats} times for each search.", file=sys.stderr)
        comparison = compare_strategies(recorded, strategies, repeats, percent, workers)
        _print_comparison(comparison)
        comparisons.append(comparison)
    plot = arguments.plot or results.path / "replay.png"
    save_plot(comparisons, plot)
    print(f"Plot: {plot}")


def _print_comparison(comparison: StrategyComparison) -> None:
    from dlstm.analysis.words import shown
    from dlstm.cli.output import console, table
    from dlstm.runner.replay import BASELINE

    recorded, percent, searches = comparison
    top_regrets = recorded.top_regrets(percent)
    random_steps = statistics.fmean(search.steps for search in searches[BASELINE])
    shuffled_steps = recorded.shuffled_steps(percent)
    rows = [[str(strategy), *_cells(repeats, random_steps, shuffled_steps)] for strategy, repeats in searches.items()]

    out = console()
    out.print(f"{recorded.label}: training steps to find one of the best {percent:g}%", style="bold")
    out.print(
        f"That is {len(top_regrets):,} of {len(recorded.recordings):,} configurations, within {shown(top_regrets[-1])} "
        f"of the best validation {recorded.metric}, {shown(recorded.best_score)}.\n"
    )
    out.print(table(_HEADERS, rows, left=["search"]), "")
    if not all(search.found for repeats in searches.values() for search in repeats):
        out.print("A search that missed had pruned all of the best. It counts with the steps that it took to try all.")
    out.print(f"Going through the table in a shuffled order takes {shuffled_steps:,.0f} on average.\n")


def _cells(searches: Sequence[ReplayedSearch], random_steps: float, shuffled_steps: float) -> list[str | int]:
    """One strategy's row of the table, after its name."""
    from dlstm.analysis.intervals import mean_half_width

    steps = [search.steps for search in searches]
    mean = statistics.fmean(steps)
    deciles = statistics.quantiles(steps, n=10, method="inclusive")
    return [
        f"{mean:,.0f}",
        f"{mean_half_width(steps):,.0f}",
        f"{deciles[4]:,.0f}",
        f"{deciles[8]:,.0f}",
        f"{mean / random_steps:.2f}",
        f"{mean / shuffled_steps:.2f}",
        round(statistics.fmean(search.trials for search in searches)),
        sum(not search.found for search in searches),
    ]

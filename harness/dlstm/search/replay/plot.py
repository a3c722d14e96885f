"""The picture of a replay."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter
from numpy.typing import NDArray

from dlstm.report.canvas import set_log_scale
from dlstm.search.replay.repeats import BASELINE, Comparison, Repeat

_POINTS = 300


def regret_figure(comparisons: Sequence[Comparison]) -> Figure:
    """A row for each variant of the task: the regret, and the share of searches that have found one of the best."""
    figure = Figure(figsize=(10, 3.8 * len(comparisons)), layout="constrained")
    for comparison, axes in zip(comparisons, figure.subplots(len(comparisons), 2, squeeze=False), strict=True):
        _draw(comparison, *axes)
    return figure


def _draw(comparison: Comparison, regret: Axes, found: Axes) -> None:
    table, percent, repeats = comparison
    everyone = [each for some in repeats.values() for each in some]
    first = min(each.regrets[0][0] for each in everyone if each.regrets)
    steps = np.geomspace(first * 0.9, max(each.steps for each in everyone) * 1.1, _POINTS)
    goal = table.top_regrets(percent)[-1]
    others = iter(f"C{number}" for number in range(len(repeats)))
    for strategy, some in repeats.items():
        colour, regrets = (
            "0.45" if strategy == BASELINE else next(others),
            np.array([_at(steps, each) for each in some]),
        )
        # A repeat ends at the goal, so nothing is known below it.
        low, median, high = np.maximum(np.quantile(regrets, [0.25, 0.5, 0.75], axis=0, method="nearest"), goal)
        regret.plot(steps, median, color=colour, label=str(strategy))
        regret.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
        found.plot(steps, (regrets <= goal).mean(axis=0), color=colour, label=str(strategy))
    regret.axhline(goal, color="black", linestyle="--", linewidth=1, label=f"best {percent:g}%")
    regret.set(title=f"{table.label}: median and quartiles", ylabel=f"regret in validation {table.metric}")
    if goal > 0:
        set_log_scale(regret.yaxis)
    regret.legend()
    found.set(title=f"Searches that have found one of the best {percent:g}%", ylim=(0, 1.02))
    found.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in regret, found:
        axes.set(xscale="log", xlabel="training steps", xlim=steps[[0, -1]])
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())


def _at(steps: NDArray[np.float64], repeat: Repeat) -> NDArray[np.float64]:
    """Its regret after each number of steps. Before the first complete trial it is infinite."""
    regrets = np.array([np.inf, *(regret for _, regret in repeat.regrets)])
    return regrets[np.searchsorted([spent for spent, _ in repeat.regrets], steps, side="right")]

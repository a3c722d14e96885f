"""The picture of `dlstm replay`: how quickly each kind of search closes in on the best configurations."""

import io
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter
from numpy.typing import NDArray

from dlstm.report.canvas import set_log_scale, styled

_POINTS = 300
_BASELINE_COLOUR = "0.45"


class RegretHistory(Protocol):
    """What the plot needs to know of one search."""

    @property
    def steps(self) -> int:
        """The training steps that the search took in all."""

    @property
    def regrets(self) -> Sequence[tuple[int, float]]:
        """The steps after which its least regret fell, and to what."""


class RegretRow(NamedTuple):
    """One row of the picture, for one variant of a task."""

    label: str
    metric: str
    percent: float  # of the configurations, which count as the best
    goal: float  # the greatest regret among those
    searches: Mapping[str, Sequence[RegretHistory]]  # by the name of their strategy
    baseline: str  # the strategy that is drawn in grey


def regret_picture(rows: Sequence[RegretRow], file_format: str) -> bytes:
    """A file with two plots for each row: the regret, and the share of searches that have found one of the best."""
    with styled(), io.BytesIO() as file:
        figure = Figure(figsize=(10, 3.8 * len(rows)), layout="constrained")
        for row, (regret_axes, found_axes) in zip(rows, figure.subplots(len(rows), 2, squeeze=False), strict=True):
            _draw(row, regret_axes, found_axes)
        figure.savefig(file, format=file_format, dpi=110)
        return file.getvalue()


def _draw(row: RegretRow, regret_axes: Axes, found_axes: Axes) -> None:
    every_search = [search for searches in row.searches.values() for search in searches]
    first_step = min(search.regrets[0][0] for search in every_search if search.regrets)
    last_step = max(search.steps for search in every_search)
    steps = np.geomspace(first_step * 0.9, last_step * 1.1, _POINTS)

    colours = (f"C{number}" for number in count())
    for strategy, searches in row.searches.items():
        colour = _BASELINE_COLOUR if strategy == row.baseline else next(colours)
        regrets = np.array([_regret_after(steps, search) for search in searches])
        quartiles = np.quantile(regrets, [0.25, 0.5, 0.75], axis=0, method="nearest")
        low, median, high = np.maximum(quartiles, row.goal)  # a search ends at the goal, so nothing is known below it
        regret_axes.plot(steps, median, color=colour, label=strategy)
        regret_axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
        found_axes.plot(steps, (regrets <= row.goal).mean(axis=0), color=colour, label=strategy)

    regret_axes.axhline(row.goal, color="black", linestyle="--", linewidth=1, label=f"best {row.percent:g}%")
    regret_axes.set(title=f"{row.label}: median and quartiles", ylabel=f"regret in validation {row.metric}")
    if row.goal > 0:
        set_log_scale(regret_axes.yaxis)
    regret_axes.legend()
    found_axes.set(title=f"Searches that have found one of the best {row.percent:g}%", ylim=(0, 1.02))
    found_axes.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in (regret_axes, found_axes):
        axes.set(xscale="log", xlabel="training steps", xlim=(steps[0], steps[-1]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())


def _regret_after(steps: NDArray[np.float64], search: RegretHistory) -> NDArray[np.float64]:
    """A search's least regret after each number of steps. Before its first complete trial, that is infinite."""
    changes = [step for step, _ in search.regrets]
    regrets = np.array([np.inf, *(regret for _, regret in search.regrets)])
    return regrets[np.searchsorted(changes, steps, side="right")]

"""The plot of how a search went."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dlstm.analysis.ranking import SORT_KEY
from dlstm.report.canvas import MOST_POINTS, PALETTE, fit_scale, panels

_LEAST_TRIALS_FOR_IMPORTANCES = 10
_MOST_BARS = 12


def search_progress(searched: pl.DataFrame) -> Figure:
    """Return the scores of one variant's search trials in their order, beside the importance of each parameter."""
    trials = searched.with_row_index("number", 1)
    sample = trials.gather_every(len(trials) // MOST_POINTS + 1)
    importances = {}
    if len(trials) >= _LEAST_TRIALS_FOR_IMPORTANCES:
        from dlstm.report.importances import parameter_importances  # Optuna is slow to import

        importances = parameter_importances(sample)
    figure, axes = panels(2 if importances else 1)
    _draw_scores(axes[0], trials, sample)
    figure.legend(loc="outside upper left", ncols=3)
    if importances:
        names = list(importances)[:_MOST_BARS]
        names.reverse()  # bars are drawn from the bottom up
        labels = [name.replace("_", " ") for name in names]
        axes[1].barh(labels, [importances[name] for name in names], color=PALETTE[0])
        axes[1].set_xlabel("importance for reaching the best tenth")
    return figure


def _draw_scores(axes: Axes, trials: pl.DataFrame, sample: pl.DataFrame) -> None:
    """Draw a point for each trial in `sample`, and a line for the best score so far among all `trials`."""
    for status, colour in {"pruned": "#bbbbbb", "complete": PALETTE[0]}.items():
        points = sample.filter(status=status)
        axes.scatter(points["number"], points["valid_score"], 10, colour, label=status)
    records = trials.filter(status="complete").filter(SORT_KEY.cum_min() == SORT_KEY)
    if not records.is_empty():
        numbers = [*records["number"], len(trials)]
        scores = [*records["valid_score"], records["valid_score"][-1]]
        axes.step(numbers, scores, PALETTE[4], where="post", label="best so far")
    axes.set(xlabel="search trial", ylabel=f"validation {trials['metric'][0]}")
    axes.locator_params("x", integer=True)
    fit_scale(axes.yaxis, trials["valid_score"])

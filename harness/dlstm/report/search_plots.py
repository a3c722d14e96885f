"""How a search went."""

import json
import warnings

import numpy as np
import optuna
import polars as pl
from matplotlib.figure import Figure

from dlstm.analysis.ranking import SORT_KEY
from dlstm.report.canvas import PALETTE, fit_scale, panels

_MOST_POINTS = 400
_MOST_BARS = 12
_LEAST_TRIALS = 10


def search_progress(searched: pl.DataFrame) -> Figure:
    """From one variant's search trials that have a score."""
    rows = searched.with_row_index("number", 1)
    weights = importances(rows) if len(rows) >= _LEAST_TRIALS else {}
    figure, each = panels(1 + bool(weights))
    shown = rows.gather_every(len(rows) // _MOST_POINTS + 1)
    for status, colour in ("pruned", "#bbbbbb"), ("complete", PALETTE[0]):
        part = shown.filter(status=status)
        each[0].scatter(part["number"], part["valid_score"], 10, colour, label=status)
    records = rows.filter(status="complete").filter(SORT_KEY.cum_min() == SORT_KEY)
    if len(records):
        best = records["valid_score"].to_list()
        each[0].step([*records["number"], len(rows)], [*best, best[-1]], PALETTE[4], where="post", label="best so far")
    each[0].set(xlabel="search trial", ylabel=f"validation {rows['metric'][0]}")
    each[0].locator_params("x", integer=True)
    fit_scale(each[0].yaxis, rows["valid_score"])
    figure.legend(loc="outside upper left", ncols=3)
    if weights:
        names = list(weights)[:_MOST_BARS][::-1]
        each[1].barh([name.replace("_", " ") for name in names], [weights[name] for name in names], color=PALETTE[0])
        each[1].set_xlabel("importance for reaching the best tenth")
    return figure


def importances(searched: pl.DataFrame) -> dict[str, float]:
    """Optuna's PED-ANOVA, greatest first. A pruned trial counts with the score that it reached."""
    rows = searched.gather_every(len(searched) // _MOST_POINTS + 1).select("search_point", badness=SORT_KEY).rows()
    points = [json.loads(point) for point, _ in rows]
    values = {name: sorted({point[name] for point in points if name in point}) for name in set().union(*points)}
    if not (values := {name: each for name, each in sorted(values.items()) if len(each) > 1}):
        return {}
    distributions: dict[str, optuna.distributions.BaseDistribution] = {
        name: optuna.distributions.CategoricalDistribution(range(len(each)))
        if isinstance(each[0], str)
        else optuna.distributions.IntDistribution(0, len(each) - 1)
        for name, each in values.items()
    }
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study()
    optuna.logging.set_verbosity(verbosity)
    for point, (_, badness) in zip(points, rows, strict=True):
        indices = {name: int(np.searchsorted(values[name], point[name])) for name in point if name in values}
        known = {name: distributions[name] for name in indices}
        study.add_trial(optuna.trial.create_trial(value=badness, params=indices, distributions=known))
    with warnings.catch_warnings(action="ignore"):
        return optuna.importance.get_param_importances(study)

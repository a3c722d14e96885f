"""How much each searched parameter matters. This is the only use of Optuna outside the search."""

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
import polars as pl
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from dlstm.analysis.ranking import SORT_KEY


def parameter_importances(searched: pl.DataFrame) -> dict[str, float]:
    """Return the PED-ANOVA importance of each parameter that varies among some search trials, greatest first.

    A pruned trial counts with the score that it reached. A parameter's values are replaced by their places in sorted
    order, so that a logarithmic range counts like a linear one.
    """
    points = [json.loads(point) for point in searched["search_point"]]
    values = _varying_values(points)
    if not values:
        return {}
    distributions = {name: _distribution(taken) for name, taken in values.items()}
    study = _silent_study()
    for point, sort_key in zip(points, searched.select(SORT_KEY).to_series(), strict=True):
        places = {name: values[name].index(value) for name, value in point.items() if name in values}
        own_distributions = {name: distributions[name] for name in places}
        study.add_trial(optuna.trial.create_trial(value=sort_key, params=places, distributions=own_distributions))
    with warnings.catch_warnings(action="ignore"):
        return optuna.importance.get_param_importances(study)


def _varying_values(points: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Return the sorted values of each parameter that took more than one."""
    taken: dict[str, set[Any]] = {}
    for point in points:
        for name, value in point.items():
            taken.setdefault(name, set()).add(value)
    return {name: sorted(taken[name]) for name in sorted(taken) if len(taken[name]) > 1}


def _distribution(values: Sequence[Any]) -> BaseDistribution:
    """Return the distribution of the places in a list of values. Numbers have an order, and names have none."""
    if isinstance(values[0], str):
        return CategoricalDistribution(range(len(values)))
    return IntDistribution(0, len(values) - 1)


def _silent_study() -> optuna.Study:
    """Return an empty study, without the log line that announces it."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study()
    optuna.logging.set_verbosity(verbosity)
    return study

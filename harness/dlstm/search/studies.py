"""Optuna studies, for a search and for the importances of its parameters."""

from collections.abc import Iterable, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial


def new_study(
    trials: Iterable[FrozenTrial] = (), sampler: BaseSampler | None = None, objectives: int = 1
) -> optuna.Study:
    """In memory, minimising, and without Optuna's line about it on standard error."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(sampler=sampler, directions=["minimize"] * objectives)
    finally:
        optuna.logging.set_verbosity(verbosity)
    study.add_trials(trials)
    return study


def distribution_over(values: Sequence[Any]) -> BaseDistribution:
    """Optuna sees a value's index: ordered for numbers, and categorical for names."""
    return (
        CategoricalDistribution(range(len(values)))
        if isinstance(values[0], str)
        else IntDistribution(0, len(values) - 1)
    )

"""The Optuna study that Optuna's own samplers and pruners need. It lives in memory, and is rebuilt at will."""

from collections.abc import Iterable

import optuna
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial


def new_optuna_study(
    trials: Iterable[FrozenTrial] = (), sampler: BaseSampler | None = None, objectives: int = 1
) -> optuna.Study:
    """A study that minimises and knows `trials`, made without Optuna's line about it on standard error."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(sampler=sampler, directions=["minimize"] * objectives)
    finally:
        optuna.logging.set_verbosity(verbosity)
    study.add_trials(trials)
    return study

"""The sampler `tpe`."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from dlstm.search.forecast import Forecast
from dlstm.search.observations import Observation, best_and_latest
from dlstm.search.optuna_study import new_optuna_study
from dlstm.search.samplers.base import Sampler
from dlstm.search.space import Candidate, Space
from dlstm.spec.dimension import Dimension
from dlstm.spec.records import Config

_MOST_HISTORY = 128  # TPE's time for a proposal grows with the trials that it knows

# To TPE, a trial that diverged was pruned before its first epoch, and so ranks last.
_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


class TpeSampler(Sampler):
    """Optuna's tree-structured Parzen estimator. A `cost` is its second objective.

    Optuna sees each dimension as the index of a value: ordered for numbers, and categorical for names.
    """

    def __init__(self, space: Space, forecast: Forecast, seed: int) -> None:
        super().__init__(space, forecast, seed)
        self._next_seed = seed
        self._objectives = 2 if space.search.options.cost else 1
        self._history: list[Observation] = []
        self._study: optuna.Study | None = None  # None: to be rebuilt from the history
        self._last_asked: optuna.Trial
        self._running: dict[Config, optuna.Trial] = {}  # TPE steers away from these

    def candidates(self) -> Iterator[Candidate | None]:
        """TPE's choice. It keeps returning to what it knows, so points ever further from that choice follow."""
        yield from self.neighbourhood(self.ask_tpe())
        yield from self.random_candidates()

    def ask_tpe(self) -> Candidate | None:
        """TPE's choice, which may have been tried already. Call this once for each proposal."""
        if self._study is None:
            trials = [self._as_optuna_trial(observation) for observation in self._history]
            self._study = new_optuna_study(trials, optuna.samplers.TPESampler(seed=self._next_seed), self._objectives)
            self._next_seed += 1
        trial = self._study.ask()
        self._last_asked = trial

        def suggest(dimension: Dimension) -> Any:
            if dimension.ordered:
                return dimension.values[trial.suggest_int(dimension.name, 0, len(dimension.values) - 1)]
            return dimension.values[trial.suggest_categorical(dimension.name, range(len(dimension.values)))]

        return self.space.candidate(suggest)

    def trial_started(self, config: Config) -> None:
        """Keep TPE's last choice running for as long as `config` does, which is that choice or stands in for it."""
        self._running[config] = self._last_asked

    def observe(self, observation: Observation) -> None:
        """Replace the running choice by the trial that was really trained."""
        asked = self._running.pop(observation.config, None)
        if asked is not None:
            asked.study.tell(asked, state=TrialState.FAIL)  # TPE ignores failed trials
        self._history.append(observation)
        if len(self._history) == _MOST_HISTORY:
            self._history = best_and_latest(self._history)
            self._study = None
        if self._study is not None:
            self._study.add_trial(self._as_optuna_trial(observation))

    def _as_optuna_trial(self, observation: Observation) -> FrozenTrial:
        point = self.space.at(observation.point).point
        values = [observation.value, observation.cost][: self._objectives]
        return create_trial(
            state=_STATES[observation.status],
            values=values if observation.status == "complete" else None,
            intermediate_values={observation.epochs: observation.value} if self._objectives == 1 else {},
            params={dimension.name: dimension.index(value) for dimension, value in point.items()},
            distributions={dimension.name: _distribution(dimension) for dimension in point},
        )


@cache
def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.ordered:
        return IntDistribution(0, len(dimension.values) - 1)
    return CategoricalDistribution(range(len(dimension.values)))

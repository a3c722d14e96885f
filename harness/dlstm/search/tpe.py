"""Optuna's TPE over a space, with a bounded history: its time for a proposal grows with the trials that it knows."""

from functools import cache
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from dlstm.search.findings import Finding, worth_keeping
from dlstm.search.space import Draft, Space
from dlstm.search.studies import distribution_over, new_study
from dlstm.spec.dimension import Dimension
from dlstm.spec.records import Config

_MOST_HISTORY = 128


class Tpe:
    """Optuna sees each dimension as the index of a value: ordered for numbers, and categorical for names."""

    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._seed, self._objectives = space, seed, 2 if space.search.options.cost else 1
        self._history: list[Finding] = []
        self._study: optuna.Study | None = None  # made from the history when it is next asked
        self._running: dict[Config, optuna.Trial] = {}  # TPE steers away from these

    def ask(self) -> Draft | None:
        if self._study is None:
            self._study = new_study(map(self._frozen, self._history), TPESampler(seed=self._seed), self._objectives)
            self._seed += 1
        trial = self._asked = self._study.ask()

        def suggest(dimension: Dimension) -> Any:
            if dimension.ordered:
                return dimension.values[trial.suggest_int(dimension.name, 0, len(dimension.values) - 1)]
            return dimension.values[trial.suggest_categorical(dimension.name, range(len(dimension.values)))]

        return self._space.draft(suggest)

    def started(self, config: Config) -> None:
        """`config` is the last answer, or stands in for it."""
        self._running[config] = self._asked

    def learn(self, finding: Finding) -> None:
        if asked := self._running.pop(finding.config, None):
            asked.study.tell(asked, state=TrialState.FAIL)  # which TPE ignores; the trial that ran is added below
        self._history.append(finding)
        if len(self._history) == _MOST_HISTORY:
            self._history, self._study = worth_keeping(self._history), None
        if self._study:
            self._study.add_trial(self._frozen(finding))

    def _frozen(self, finding: Finding) -> FrozenTrial:
        """A trial that diverged is one that was pruned before its first epoch, which TPE ranks last."""
        point = self._space.at(finding.point).point
        complete = finding.status == "complete"
        return create_trial(
            state={"complete": TrialState.COMPLETE, "failed": TrialState.FAIL}.get(finding.status, TrialState.PRUNED),
            values=[finding.badness, finding.cost][: self._objectives] if complete else None,
            intermediate_values={finding.epochs: finding.badness} if self._objectives == 1 else {},
            params={dimension.name: dimension.values.index(value) for dimension, value in point.items()},
            distributions={dimension.name: _distribution(dimension) for dimension in point},
        )


@cache
def _distribution(dimension: Dimension) -> BaseDistribution:
    return distribution_over(dimension.values)

"""Optuna's side of one search: proposals that are new and possible, and pruning."""

import json
import math
import random
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import TrialState

from dlstm.search.space import Point, Space
from dlstm.spec.dimension import Dimension
from dlstm.training.records import Config

_SAMPLER_TRIES = 8
_RANDOM_TRIES = 64
_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.COMPLETE,  # with the worst score, so that the sampler learns to avoid it
    "failed": TrialState.FAIL,
}


class Study:
    """Optuna sees each dimension as the index of a value: ordered for numbers, and categorical for names."""

    def __init__(self, space: Space, maximize: bool, trials_before: int) -> None:
        options = space.search.options
        seed = options.seed + trials_before  # a resumed study would otherwise replay its first proposals
        warm_up = max(min(train.epochs for train in space.trains) // 5, 2)
        pruner = optuna.pruners.MedianPruner(n_warmup_steps=warm_up)
        with _quiet_optuna():
            self._study = optuna.create_study(
                direction="maximize" if maximize else "minimize",
                sampler=optuna.samplers.TPESampler(seed=seed),
                pruner=pruner if options.pruner == "median" else optuna.pruners.NopPruner(),
            )
        self._space, self._random, self._unvisited = space, random.Random(seed), space.everything()
        self._worst = -math.inf if maximize else math.inf
        self._seen: set[Config] = set()
        self._running: dict[Config, tuple[optuna.Trial, Point]] = {}

    def restore(self, point: str, status: str, score: float | None, curve: Mapping[int, float]) -> None:
        """Put back a trial of an earlier run, from its `search_point`."""
        values = json.loads(point)
        config, chosen = self._space.config(lambda dimension: values[dimension.name])
        assert config is not None
        self._seen.add(config)
        self._study.add_trial(
            optuna.trial.create_trial(
                state=_STATES[status],
                value=self._value(status, score),
                params=_indices(chosen),
                distributions={dimension.name: _distribution(dimension) for dimension in chosen},
                intermediate_values=dict(curve),
            )
        )

    def propose(self) -> Config | None:
        """A configuration that has not been searched, or None when there is none left."""
        for _ in range(_SAMPLER_TRIES):
            if config := self._ask():
                return config
        # TPE keeps returning to what it knows. Try at random, and in the end go through the whole space.
        draws = (self._space.config(lambda d: self._random.choice(d.values)) for _ in range(_RANDOM_TRIES))
        if (point := self._first_new(chain(draws, self._unvisited))) is None:
            return None
        self._study.enqueue_trial(_indices(point))
        return self._ask()

    def should_prune(self, config: Config, epoch: int, score: float) -> bool:
        trial, _ = self._running[config]
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a retried trial repeats its epochs
            trial.report(score, epoch)
        return trial.should_prune()

    def finish(self, config: Config, status: str, score: float | None) -> str:
        """Tell the study how a proposal ended. Returns its `search_point`."""
        trial, point = self._running.pop(config)
        with _quiet_optuna():
            self._study.tell(trial, None if status == "pruned" else self._value(status, score), _STATES[status])
        return json.dumps({dimension.name: value for dimension, value in point.items()})

    def _ask(self) -> Config | None:
        trial = self._study.ask()

        def suggest(dimension: Dimension) -> Any:
            if dimension.ordered:
                return dimension.values[trial.suggest_int(dimension.name, 0, len(dimension.values) - 1)]
            return dimension.values[trial.suggest_categorical(dimension.name, range(len(dimension.values)))]

        config, point = self._space.config(suggest)
        if config is None or config in self._seen:
            with _quiet_optuna():
                self._study.tell(trial, state=TrialState.FAIL)  # which the sampler ignores
            return None
        self._seen.add(config)
        self._running[config] = trial, point
        return config

    def _first_new(self, candidates: Iterable[tuple[Config | None, Point]]) -> Point | None:
        return next((point for config, point in candidates if config and config not in self._seen), None)

    def _value(self, status: str, score: float | None) -> float | None:
        return self._worst if status == "diverged" else score


def _indices(point: Point) -> dict[str, int]:
    return {dimension.name: dimension.values.index(value) for dimension, value in point.items()}


def _distribution(dimension: Dimension) -> BaseDistribution:
    count = len(dimension.values)
    return IntDistribution(0, count - 1) if dimension.ordered else CategoricalDistribution(range(count))


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)

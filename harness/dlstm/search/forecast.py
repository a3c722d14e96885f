"""The forecast: how trials will end, judged from the first epochs of the best and the latest ones.

A Gaussian process (`posterior.py`) says that a configuration ends better than a reference trial by a normal amount
with mean m and standard deviation s. With Phi and phi for the normal distribution and its density:

    probability of improvement = Phi(m / s)                                   which the pruner `forecast` uses
    expected improvement       = s * (z Phi(z) + phi(z)),  z = m / (0.5 s)    which the sampler `guided` uses

The second is the usual formula for a deviation of 0.5 s, times 2, which changes no order.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController

from dlstm.search.features import Array, FeatureEncoder, Features
from dlstm.search.observations import Curve, Observation, best_and_latest, best_value_by, epoch_at
from dlstm.search.posterior import STAGES, Posterior
from dlstm.search.space import Candidate, Space
from dlstm.spec.records import Config

_EXPLORATION = 0.5  # scales the deviation: below 1, an uncertain candidate counts for less
_LEAST_TRIALS = 2
_MOST_TRIALS = 80
_blas = ThreadpoolController()  # held to one thread, because idle ones would spin on the workers' cores


class _KnownTrial(NamedTuple):
    observation: Observation
    values: dict[int, float]  # the best objective value so far, by index of the stage


def stages_by_epoch(config: Config) -> dict[int, int]:
    """The index of the stage that each epoch ends, for the epochs that end one.

    In a short trial several stages end together. The first of them counts, except in the trial's last epoch.
    """
    last = len(STAGES) - 1
    stages = {epoch_at(STAGES[stage], config): stage for stage in reversed(range(last))}
    stages[config.train.epochs] = last
    return stages


class Forecast:
    """Predicts final objective values. The study tells it of every trial; any sampler or pruner may ask it."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._encoder = FeatureEncoder(space)
        self._trials: dict[Config, _KnownTrial] = {}  # the latest last
        self._features_by_point: dict[str, Features] = {}
        self._fitted: Posterior | None = None

    def observe(self, observation: Observation, curve: Curve) -> None:
        """Take in a trial as far as it has come. A diverged one is last at every stage; a failed one says nothing."""
        config = observation.config
        first_epoch = min(curve, default=1)  # later for a trial that goes on from a checkpoint
        last_epoch = math.inf if observation.status in ("complete", "diverged") else observation.epochs
        values = {
            stage: best_value_by(epoch, curve)
            for epoch, stage in stages_by_epoch(config).items()
            if first_epoch <= epoch <= last_epoch
        }
        before = self._trials.pop(config, None)
        if before is None or before.values != values:
            self._fitted = None
        if values:
            self._trials[config] = _KnownTrial(observation, values)
        if len(self._trials) > _MOST_TRIALS:
            self._trials = {each.config: self._trials[each.config] for each in best_and_latest(self._observations())}
            self._features_by_point.clear()

    def best_complete(self, max_cost: float = math.inf) -> Observation | None:
        """The best complete trial that costs no more than `max_cost`."""
        complete = (each for each in self._observations() if each.status == "complete" and each.cost <= max_cost)
        return min(complete, key=lambda each: (each.value, each.point), default=None)

    def running(self, max_cost: float) -> list[Config]:
        """The running trials that have reached a stage, and cost no more than `max_cost`."""
        return [each.config for each in self._observations() if each.status == "running" and each.cost <= max_cost]

    @_blas.wrap(limits=1, user_api="blas")
    def probability_of_improvement(self, config: Config, others: Sequence[Config]) -> float:
        """The probability that a trial ends better than the expected best of `others`. All must have been observed."""
        posterior = self._posterior()
        mean, deviation = posterior.improvement_of_trial(config, posterior.expected_best(others))
        return float(ndtr(mean / deviation)[0])

    @_blas.wrap(limits=1, user_api="blas")
    def expected_improvement(self, candidates: Sequence[Candidate]) -> Array:
        """Each candidate's expected improvement on the best complete trial, or else on the expected best."""
        if len(self._trials) < _LEAST_TRIALS:
            return np.zeros(len(candidates))
        posterior = self._posterior()
        best = self.best_complete()
        reference = best.config if best else posterior.expected_best(list(self._trials))
        features = [self._encoder.encode(candidate) for candidate in candidates]
        mean, deviation = posterior.improvement_of_untried(features, reference)
        z = mean / (_EXPLORATION * deviation)
        return deviation * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))

    def _observations(self) -> list[Observation]:
        return [trial.observation for trial in self._trials.values()]

    def _posterior(self) -> Posterior:
        if self._fitted is None:
            features = {each.config: self._features_at(each.point) for each in self._observations()}
            self._fitted = Posterior(features, [trial.values for trial in self._trials.values()])
        return self._fitted

    def _features_at(self, point: str) -> Features:
        if point not in self._features_by_point:
            self._features_by_point[point] = self._encoder.encode(self._space.at(point))
        return self._features_by_point[point]

"""The forecast's mathematics: a Gaussian process over configuration and stage of training.

Let y(x, s) be the best objective value that configuration x has reached by stage s. All observed values are replaced
by the normal scores of their ranks, so that a task's scale does not matter, and each stage's mean is taken off. Then

    y(x, s) = mean(s) + level(x) + drift(x, t) + noise,    where t = log(s / 5%) / log(100% / 5%) runs from 0 to 1.

The drift is a random walk in t that starts at 0. With the kernels of `features.py`, and [.] for 1 if true, else 0:

    K((x, s), (x', s')) = 50 + 5 [s = s']                               the means, which are all but unconstrained
                        + k_level(x, x') + 0.015 [x = x']
                        + (k_drift(x, x') + 0.015 [x = x']) min(t, t')
                        + 0.06 [x = x' and s = s']                      the noise

The search asks for the improvement D = f(r) - f(x) of x on a reference trial r, where f is y at the last stage without
the noise. With c the covariance of D with the observed values y, D is normal with

    mean     = c' K^-1 y
    variance = (prior variance of D - c' K^-1 c) * y' K^-1 y / (observed values - observed stages)

The last factor fits the scale of K to the data. The code has K = L L', and calls L^-1 v the *whitened* v.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import ndtri

from dlstm.search.features import Array, Features, covariances
from dlstm.spec.records import Config

STAGES = (5, 10, 20, 50, 100)  # percent of a trial's epochs
_PROGRESS = np.log(np.divide(STAGES, STAGES[0])) / math.log(STAGES[-1] / STAGES[0])  # t at each stage

_MEAN_VARIANCE = 50
_STAGE_MEAN_VARIANCE = 5
_OWN_LEVEL_VARIANCE = 0.015  # the part that no feature explains
_OWN_DRIFT_VARIANCE = 0.015
_NOISE_VARIANCE = 0.06


class Posterior:
    """The Gaussian process, given some trials' features and, in the same order, their values by index of the stage."""

    def __init__(self, features: Mapping[Config, Features], values: Sequence[Mapping[int, float]]) -> None:
        self._index_of = {config: index for index, config in enumerate(features)}
        self._features = list(features.values())

        # These four have an entry for each observed value.
        self._trials = np.repeat(np.arange(len(values)), [len(by_stage) for by_stage in values])
        stages = np.array([stage for by_stage in values for stage in by_stage])
        self._progress = _PROGRESS[stages]
        y = _normal_scores(np.array([value for by_stage in values for value in by_stage.values()]))
        stage_means = np.bincount(stages, y) / np.bincount(stages).clip(1)
        y -= stage_means[stages]

        level, drift = covariances(self._features, self._features)
        self._level = level + _OWN_LEVEL_VARIANCE * np.eye(len(level))
        self._drift = drift + _OWN_DRIFT_VARIANCE * np.eye(len(level))
        pairs = np.ix_(self._trials, self._trials)
        covariance = self._level[pairs] + self._drift[pairs] * np.minimum.outer(self._progress, self._progress)
        same_stage = stages[:, None] == stages
        covariance += _MEAN_VARIANCE + _STAGE_MEAN_VARIANCE * same_stage + _NOISE_VARIANCE * np.eye(len(y))

        self._cholesky = cholesky(covariance, lower=True, check_finite=False)
        self._whitened_y = self._whiten(y)
        degrees_of_freedom = max(len(y) - len(set(stages)), 1)
        scale = math.sqrt(self._whitened_y @ self._whitened_y / degrees_of_freedom)
        self._scale = scale if scale > 0 else 1  # it is 0 while the trials tie at every stage

    def expected_best(self, among: Sequence[Config]) -> Config:
        """The observed trial that is expected to end best."""
        indices = [self._index_of[config] for config in among]
        covariance = self._covariance_with_final(self._level[:, indices], self._drift[:, indices])
        final_means = self._whitened_y @ self._whiten(covariance)
        return among[int(final_means.argmin())]

    def improvement_of_trial(self, config: Config, reference: Config) -> tuple[Array, Array]:
        """The mean and the standard deviation of D for one observed trial, each shaped (1,)."""
        column = [self._index_of[config]]
        return self._improvement(self._level[:, column], self._drift[:, column], reference)

    def improvement_of_untried(self, features: Sequence[Features], reference: Config) -> tuple[Array, Array]:
        """The mean and the standard deviation of D for each of some configurations that were not observed."""
        level, drift = covariances(self._features, features)
        return self._improvement(level, drift, reference)

    def _improvement(self, level: Array, drift: Array, reference: Config) -> tuple[Array, Array]:
        """`level` and `drift` have a row for each observed trial, and a column for each configuration x."""
        index = self._index_of[reference]
        level = self._level[:, [index]] - level
        drift = self._drift[:, [index]] - drift
        whitened = self._whiten(self._covariance_with_final(level, drift))
        # All configurations have the same prior variance, so that of D is 2 (k(r, r) - k(r, x)).
        variance = 2 * (level[index] + drift[index]) - np.square(whitened).sum(0)
        return self._whitened_y @ whitened, self._scale * np.sqrt(variance.clip(1e-9))

    def _covariance_with_final(self, level: Array, drift: Array) -> Array:
        """The covariance of each observed value with the final value of each column's configuration."""
        return level[self._trials] + drift[self._trials] * self._progress[:, None]

    def _whiten(self, values: Array) -> Array:
        return solve_triangular(self._cholesky, values, lower=True, check_finite=False)


def _normal_scores(values: Array) -> Array:
    """The normal quantile of each value's rank. Ties share their mean rank."""
    # scipy.stats can rank too, but takes half a second to import.
    ordered = np.sort(values)
    return ndtri((ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(values)))

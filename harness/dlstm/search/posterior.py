"""A Gaussian process over configuration and stage of training.

A score is the mean at its stage, plus the configuration's level, plus a climb that drifts like a random walk as
training goes on. Scores enter by their rank, so that a task's scale does not matter.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import ndtri

from dlstm.search.traits import Matrix, Traits, likeness
from dlstm.spec.records import Config

STAGES = (5, 10, 20, 50, 100)  # percent of a trial's epochs
_PROGRESS = np.log(np.divide(STAGES, STAGES[0])) / math.log(STAGES[-1] / STAGES[0])
_OWN_LEVEL, _OWN_CLIMB, _NOISE = 0.015, 0.015, 0.06  # variances that no trait explains
_STAGE_MEAN, _MEAN = 5, 50


class Posterior:
    def __init__(self, traits: Mapping[Config, Traits], badness: Sequence[Mapping[int, float]]) -> None:
        """For each trial, its traits and its badness by index of the stage."""
        self._places, self._known = {config: place for place, config in enumerate(traits)}, list(traits.values())
        self._trials = trials = np.repeat(np.arange(len(badness)), [len(each) for each in badness])
        stages = np.array([stage for each in badness for stage in each])
        scores = _normal_scores(np.array([value for each in badness for value in each.values()]))
        scores -= (np.bincount(stages, scores) / np.bincount(stages).clip(1))[stages]

        level, climb = likeness(self._known, self._known)
        own, pairs, self._progress = np.eye(len(level)), np.ix_(trials, trials), _PROGRESS[stages]
        self._level, self._climb = level + _OWN_LEVEL * own, climb + _OWN_CLIMB * own
        covariance = self._level[pairs] + self._climb[pairs] * np.minimum.outer(self._progress, self._progress)
        covariance += _MEAN + _STAGE_MEAN * (stages[:, None] == stages) + _NOISE * np.eye(len(stages))
        self._factor = cholesky(covariance, lower=True, check_finite=False)
        self._white = self._whitened(scores)
        self._scale = math.sqrt(self._white @ self._white / max(len(stages) - len(set(stages)), 1)) or 1

    def favourite(self, among: Sequence[Config]) -> Config:
        """The trial that is expected to end best."""
        places = [self._places[each] for each in among]
        ends = self._white @ self._whitened(self._with_end(self._level[:, places], self._climb[:, places]))
        return among[int(ends.argmin())]

    def gain_of_trial(self, config: Config, rival: Config) -> tuple[Matrix, Matrix]:
        place = [self._places[config]]
        return self._gain(self._level[:, place], self._climb[:, place], self._places[rival])

    def gain_of_untried(self, traits: Sequence[Traits], rival: Config) -> tuple[Matrix, Matrix]:
        return self._gain(*likeness(self._known, traits), self._places[rival])

    def _gain(self, level: Matrix, climb: Matrix, other: int) -> tuple[Matrix, Matrix]:
        """The mean and the deviation of how much better than the `other` trial each column's configuration ends."""
        level, climb = self._level[:, [other]] - level, self._climb[:, [other]] - climb
        explained = self._whitened(self._with_end(level, climb))
        variance = 2 * (level[other] + climb[other]) - np.square(explained).sum(0)
        return self._white @ explained, self._scale * np.sqrt(variance.clip(1e-9))

    def _with_end(self, level: Matrix, climb: Matrix) -> Matrix:
        """The covariance of each score that was seen with some final scores."""
        return level[self._trials] + climb[self._trials] * self._progress[:, None]

    def _whitened(self, values: Matrix) -> Matrix:
        return solve_triangular(self._factor, values, lower=True, check_finite=False)


def _normal_scores(values: Matrix) -> Matrix:
    """Ties share their mean rank. scipy.stats has this too, but takes half a second to import."""
    ordered = np.sort(values)
    return ndtri((ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(values)))

"""How trials will end, from the first epochs of all so far: a Gaussian process over configuration and epoch.

A score is the mean at its stage of training, plus the configuration's level, plus a climb that drifts like a random
walk as training goes on. Scores enter by their rank, so that a task's scale does not matter.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import ndtr, ndtri
from threadpoolctl import ThreadpoolController

from dlstm.search.strategy.findings import Curve, Finding, worth_keeping
from dlstm.search.strategy.space import Draft, Space
from dlstm.search.strategy.traits import Describer, Matrix, Traits, likeness
from dlstm.training.records import Config

_STAGES = (5, 10, 20, 50, 100)  # percent of a trial's epochs
_PROGRESS = np.log(np.divide(_STAGES, _STAGES[0])) / math.log(_STAGES[-1] / _STAGES[0])
_OWN_LEVEL, _OWN_CLIMB, _NOISE = 0.015, 0.015, 0.06  # variances that no trait explains
_STAGE_MEAN, _MEAN = 5, 50
_CURIOSITY = 0.5  # below 1, a proposal counts less on being lucky
_LEAST_TRIALS, _MOST_TRIALS = 2, 80
_blas = ThreadpoolController()  # its idle threads would spin on the workers' cores


class _Seen(NamedTuple):
    finding: Finding
    badness: dict[int, float]  # the least so far, by index of the stage


def stages_by_epoch(config: Config) -> dict[int, int]:
    """Where a trial is so short that stages fall together, the first of them counts, or else the very last."""
    epochs, last = config.train.epochs, len(_STAGES) - 1
    return {math.ceil(_STAGES[stage] * epochs / 100): stage for stage in [*reversed(range(last)), last]}


class Forecast:
    def __init__(self, space: Space) -> None:
        self._space, self._describe = space, Describer(space)
        self._seen: dict[Config, _Seen] = {}
        self._traits: dict[str, Traits] = {}

    def learn(self, finding: Finding, curve: Curve) -> None:
        """A trial as far as it has come. One that diverged is last at every stage, and one that failed says nothing."""
        reached = math.inf if finding.status in ("complete", "diverged") else finding.epochs
        badness = {
            stage: min((each for number, each in curve.items() if number <= epoch), default=math.inf)
            for epoch, stage in stages_by_epoch(finding.config).items()
            if epoch <= reached
        }
        if (before := self._seen.pop(finding.config, None)) is None or before.badness != badness:
            vars(self).pop("_posterior", None)
        if badness:
            self._seen[finding.config] = _Seen(finding, badness)
        if len(self._seen) > _MOST_TRIALS:
            kept = worth_keeping([each.finding for each in self._seen.values()])
            self._seen, self._traits = {each.config: self._seen[each.config] for each in kept}, {}

    def best(self, cost: float = math.inf) -> Finding | None:
        """Of the complete trials that cost no more."""
        findings = (each.finding for each in self._seen.values())
        rivals = (each for each in findings if each.status == "complete" and each.cost <= cost)
        return min(rivals, key=lambda each: (each.badness, each.point), default=None)

    def running(self, cost: float) -> list[Config]:
        return [each.config for each, _ in self._seen.values() if each.status == "running" and each.cost <= cost]

    @_blas.wrap(limits=1, user_api="blas")
    def chance(self, config: Config, rivals: Sequence[Config]) -> float:
        """That one trial ends better than the favourite among some others. All must have been learned."""
        posterior = self._posterior
        mean, deviation = posterior.gain([posterior.traits[config]], posterior.favourite(rivals), config)
        return float(ndtr(mean / deviation)[0])

    @_blas.wrap(limits=1, user_api="blas")
    def promise(self, drafts: Sequence[Draft]) -> Matrix:
        """The expected improvement on the best trial."""
        if len(self._seen) < _LEAST_TRIALS:
            return np.zeros(len(drafts))
        posterior = self._posterior
        rival = best.config if (best := self.best()) else posterior.favourite(list(self._seen))
        mean, deviation = posterior.gain([self._describe(each) for each in drafts], rival)
        z = mean / (_CURIOSITY * deviation)
        return deviation * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))

    @cached_property
    def _posterior(self) -> "_Posterior":
        for finding, _ in self._seen.values():
            if finding.point not in self._traits:
                self._traits[finding.point] = self._describe(self._space.at(finding.point))
        traits = {config: self._traits[each.finding.point] for config, each in self._seen.items()}
        return _Posterior(traits, [each.badness for each in self._seen.values()])


class _Posterior:
    def __init__(self, traits: dict[Config, Traits], badness: Sequence[dict[int, float]]) -> None:
        self.traits, self._configs, self._known = traits, list(traits), list(traits.values())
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
        places = [self._configs.index(each) for each in among]
        ends = self._white @ self._whitened(self._with_end(self._level[:, places], self._climb[:, places]))
        return among[int(ends.argmin())]

    def gain(self, traits: Sequence[Traits], rival: Config, known: Config | None = None) -> tuple[Matrix, Matrix]:
        """The mean and the deviation of how much better than `rival` each ends."""
        other = self._configs.index(rival)
        if known:
            place = [self._configs.index(known)]
            level, climb = self._level[:, place], self._climb[:, place]
        else:
            level, climb = likeness(self._known, traits)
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

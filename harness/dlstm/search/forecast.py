"""How trials will end, from the first epochs of the best and the latest."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController

from dlstm.search.findings import Curve, Finding, epoch_at, least_by, worth_keeping
from dlstm.search.posterior import STAGES, Posterior
from dlstm.search.space import Draft, Space
from dlstm.search.traits import Describer, Matrix, Traits
from dlstm.spec.records import Config

_CURIOSITY = 0.5  # below 1, a proposal counts less on being lucky
_LEAST_TRIALS, _MOST_TRIALS = 2, 80
_blas = ThreadpoolController()  # its idle threads would spin on the workers' cores


class _Seen(NamedTuple):
    finding: Finding
    badness: dict[int, float]  # the least so far, by index of the stage


def stages_by_epoch(config: Config) -> dict[int, int]:
    """Where a trial is so short that stages fall together, the first of them counts, or else the very last."""
    last = len(STAGES) - 1
    return {epoch_at(STAGES[stage], config): stage for stage in [*reversed(range(last)), last]}


class Forecast:
    def __init__(self, space: Space) -> None:
        self._space, self._describe = space, Describer(space)
        self._seen: dict[Config, _Seen] = {}
        self._traits: dict[str, Traits] = {}

    def learn(self, finding: Finding, curve: Curve) -> None:
        """A trial as far as it has come. One that diverged is last at every stage, and one that failed says nothing."""
        reached = math.inf if finding.status in ("complete", "diverged") else finding.epochs
        first = min(curve, default=1)  # later for a trial that goes on from a checkpoint
        badness = {
            stage: least_by(epoch, curve)
            for epoch, stage in stages_by_epoch(finding.config).items()
            if first <= epoch <= reached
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
        mean, deviation = posterior.gain_of_trial(config, posterior.favourite(rivals))
        return float(ndtr(mean / deviation)[0])

    @_blas.wrap(limits=1, user_api="blas")
    def promise(self, drafts: Sequence[Draft]) -> Matrix:
        """The expected improvement on the best trial."""
        if len(self._seen) < _LEAST_TRIALS:
            return np.zeros(len(drafts))
        posterior = self._posterior
        rival = best.config if (best := self.best()) else posterior.favourite(list(self._seen))
        mean, deviation = posterior.gain_of_untried([self._describe(each) for each in drafts], rival)
        z = mean / (_CURIOSITY * deviation)
        return deviation * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))

    @cached_property
    def _posterior(self) -> Posterior:
        for finding, _ in self._seen.values():
            if finding.point not in self._traits:
                self._traits[finding.point] = self._describe(self._space.at(finding.point))
        traits = {config: self._traits[each.finding.point] for config, each in self._seen.items()}
        return Posterior(traits, [each.badness for each in self._seen.values()])

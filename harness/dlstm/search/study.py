"""One search: its sampler, its pruner and what they have found. A live sweep and a replay both run this."""

import math
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from dlstm.search.forecast import Forecast, stages_by_epoch
from dlstm.search.observations import Curve, Observation, best_first
from dlstm.search.pruners.base import Pruner
from dlstm.search.pruners.never import NeverPruner
from dlstm.search.samplers.base import Sampler
from dlstm.search.samplers.grid import GridSampler
from dlstm.search.space import Space, point_text
from dlstm.spec.architecture import Architecture
from dlstm.spec.ranking import sort_key
from dlstm.spec.records import Config
from dlstm.spec.search import PRUNERS, SAMPLERS


class _RunningTrial(NamedTuple):
    point: str
    curve: dict[int, float]


class Study:
    """A search over one space. For each trial, call `propose`, then `should_prune` after each epoch, then `finish`.

    Any number of trials may run at once. To resume, give the number of earlier trials as `trials_before`, and pass
    each of them to `learn`. `maximize` says whether a higher score is better.
    """

    def __init__(self, space: Space, maximize: bool, trials_before: int = 0) -> None:
        self._space = space
        self._maximize = maximize
        self._forecast = Forecast(space)

        options = space.search.options
        if options.exhaustive:
            sampler_class, pruner_class = GridSampler, NeverPruner
        else:
            sampler_class, pruner_class = SAMPLERS[options.sampler].load(), PRUNERS[options.pruner].load()
        seed = options.seed + trials_before  # a resumed search would otherwise make its first draws again
        self._sampler: Sampler = sampler_class(space, self._forecast, seed)
        self._pruner: Pruner = pruner_class(space, self._forecast)

        self._unvisited = space.all_candidates()
        self._tried: set[Config] = set()
        self._running: dict[Config, _RunningTrial] = {}
        self._scored: list[Observation] = []

    def propose(self) -> Config | None:
        """A configuration that has not been tried, or None when there is none left.

        It is the sampler's first candidate that is possible and new, or else the next such in the space's own order.
        """
        for candidate in chain(self._sampler.candidates(), self._unvisited):
            if candidate is None:
                continue
            config = self._space.config(candidate)
            if config not in self._tried:
                self._tried.add(config)
                self._running[config] = _RunningTrial(point_text(candidate.point), {})
                self._sampler.trial_started(config)
                return config
        return None

    def should_prune(self, config: Config, epoch: int, score: float) -> bool:
        """Whether to stop a running trial, which has this validation score after `epoch`."""
        point, curve = self._running[config]
        curve[epoch] = sort_key(score, self._maximize)
        if epoch in stages_by_epoch(config):
            self._forecast.observe(self._observation(config, point, "running", curve), curve)
        return self._pruner.should_prune(config, epoch, curve)

    def finish(self, config: Config, status: str, scores: Mapping[int, float]) -> str:
        """End a running trial, with its validation scores by epoch. Returns its `search_point`."""
        point = self._running.pop(config).point
        self.learn(config, point, status, scores)
        return point

    def learn(self, config: Config, point: str, status: str, scores: Mapping[int, float]) -> None:
        """Take in a finished trial, of this run or an earlier one."""
        curve = {}
        if status in ("complete", "pruned"):
            curve = {epoch: sort_key(score, self._maximize) for epoch, score in scores.items()}
        observation = self._observation(config, point, status, curve)
        self._tried.add(config)
        self._forecast.observe(observation, curve)
        self._sampler.observe(observation)
        self._pruner.observe(observation, curve)
        if curve:
            self._scored.append(observation)

    def finalists(self) -> list[Config]:
        """The best architectures, each with its best training options."""
        best: dict[Architecture, Config] = {}
        # Sorted first, so that ties do not depend on the order in which trials ended.
        for observation in best_first(sorted(self._scored, key=lambda each: each.point)):
            best.setdefault(observation.config.architecture, observation.config)
            if len(best) == self._space.search.options.finalists:
                break
        return list(best.values())

    def _observation(self, config: Config, point: str, status: str, curve: Curve) -> Observation:
        best_value = min(curve.values(), default=math.inf)
        return Observation(config, point, status, best_value, max(curve, default=0), self._space.cost(config))

"""One search: its sampler, its pruner and what they have found. A live sweep and a replay both run this."""

import math

from dlstm.search.findings import Curve, Finding, best_first
from dlstm.search.forecast import Forecast, stages_by_epoch
from dlstm.search.pruners import pruner_for
from dlstm.search.sampler import Sampler
from dlstm.search.space import Space, point_text
from dlstm.spec.architecture import Architecture
from dlstm.spec.ranking import sort_key
from dlstm.spec.records import Config


class Study:
    def __init__(self, space: Space, maximize: bool, trials_before: int = 0) -> None:
        self._space, self._maximize = space, maximize
        self._forecast = Forecast(space)
        # A resumed search would otherwise make its first draws again.
        self._sampler = Sampler(space, self._forecast, space.search.options.seed + trials_before)
        self._pruner = pruner_for(space, self._forecast)
        self._running: dict[Config, tuple[str, dict[int, float]]] = {}
        self._findings: list[Finding] = []

    def propose(self) -> Config | None:
        """A configuration that has not been searched, or None when there is none left."""
        if (proposal := self._sampler.propose()) is None:
            return None
        config, point = proposal
        self._running[config] = point_text(point), {}
        return config

    def should_prune(self, config: Config, epoch: int, score: float) -> bool:
        point, curve = self._running[config]
        curve[epoch] = sort_key(score, self._maximize)
        if epoch in stages_by_epoch(config):
            self._forecast.learn(self._finding(config, point, "running", curve), curve)
        return self._pruner is not None and self._pruner.should_prune(config, epoch, curve)

    def finish(self, config: Config, status: str, scores: Curve) -> str:
        """Say how a proposal ended, with its validation score in each epoch. Returns its `search_point`."""
        point, _ = self._running.pop(config)
        self.learn(config, point, status, scores)
        return point

    def learn(self, config: Config, point: str, status: str, scores: Curve) -> None:
        """Take in a finished trial, of this run or an earlier one."""
        scored = scores if status in ("complete", "pruned") else {}
        curve = {epoch: sort_key(score, self._maximize) for epoch, score in scored.items()}
        finding = self._finding(config, point, status, curve)
        self._forecast.learn(finding, curve)
        self._sampler.learn(finding)
        if self._pruner:
            self._pruner.learn(finding, curve)
        if curve:
            self._findings.append(finding)

    def finalists(self) -> list[Config]:
        """The best architectures, each with its best training options."""
        best: dict[Architecture, Config] = {}
        # Sorted first, so that ties do not depend on the order in which trials ended.
        for finding in best_first(sorted(self._findings, key=lambda finding: finding.point)):
            best.setdefault(finding.config.architecture, finding.config)
            if len(best) == self._space.search.options.finalists:
                break
        return list(best.values())

    def _finding(self, config: Config, point: str, status: str, curve: Curve) -> Finding:
        least = min(curve.values(), default=math.inf)
        return Finding(config, point, status, least, max(curve, default=0), self._space.cost(config))

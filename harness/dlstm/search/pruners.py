"""Which trials a search stops early. Each pruner remembers a bounded number of them."""

from collections import deque
from typing import NamedTuple, Protocol

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from dlstm.search.findings import Curve, Finding, epoch_at, least_by
from dlstm.search.forecast import Forecast, stages_by_epoch
from dlstm.search.space import Space
from dlstm.search.studies import new_study
from dlstm.spec.records import Config


class _Rung(NamedTuple):
    percent: int  # of a trial's epochs
    one_in: int  # go on
    scouts: int  # the first to arrive only set the bar: nothing says that they are worth training further


_RUNGS = (_Rung(5, 2, 3), _Rung(20, 3, 1), _Rung(50, 3, 0))
_LEAST_FOR_SCOUTS = 50  # trials, and points of the space; a smaller search cannot spare any
_RIVALS = 100
_LEAST_CHANCE, _DOUBT = 0.05, 0.6


class Pruner(Protocol):
    def should_prune(self, config: Config, epoch: int, curve: Curve) -> bool: ...

    def learn(self, finding: Finding, curve: Curve) -> None: ...


def pruner_for(space: Space, forecast: Forecast) -> Pruner | None:
    options = space.search.options
    if options.exhaustive or options.pruner == "none":
        return None
    if options.pruner == "forecast":
        return _Forecasting(space, forecast)
    if options.pruner == "halving":
        return _Halving(space)
    warm_up = max(min(train.epochs for train in space.trains) // 5, 2) if options.pruner == "median" else 0
    return _Median(warm_up)


class _Forecasting:
    """Stops a trial that is unlikely to beat the best that costs no more. Until there is one, halving has a say.

    The forecast can be sure and wrong, and learns that only from a trial that ends. So each stop lowers the bar.
    """

    def __init__(self, space: Space, forecast: Forecast) -> None:
        self._space, self._forecast, self._halving = space, forecast, _Halving(space)
        self._bar = _LEAST_CHANCE

    def should_prune(self, config: Config, epoch: int, curve: Curve) -> bool:
        if epoch not in stages_by_epoch(config):
            return False
        cost = self._space.cost(config)
        if best := self._forecast.best(cost):
            return self._forecast.chance(config, [best.config]) < self._bar
        # Side by side, halving alone could use up the search before any trial has shown who ends well.
        others = [each for each in self._forecast.running(cost) if each != config]
        behind = self._halving.should_prune(config, epoch, curve)
        return behind and (not others or self._forecast.chance(config, others) < self._bar)

    def learn(self, finding: Finding, curve: Curve) -> None:
        self._halving.learn(finding, curve)
        if finding.status == "complete":
            self._bar = _LEAST_CHANCE
        elif finding.status == "pruned" and self._forecast.best():
            self._bar *= _DOUBT


class _Halving:
    """Asynchronous successive halving (Li et al., 2020), where a trial's rivals are those that cost no more.

    Optuna's own knows no cost, and ties the spacing of its rungs to the share that it keeps.
    """

    def __init__(self, space: Space) -> None:
        self._space, self._scouting = space, min(space.most_trials, space.points) >= _LEAST_FOR_SCOUTS
        self._arrivals: dict[_Rung, dict[Config, tuple[float, int]]] = {rung: {} for rung in _RUNGS}

    def should_prune(self, config: Config, epoch: int, curve: Curve) -> bool:
        if (rung := _rungs_by_epoch(config).get(epoch)) is None:
            return False
        self._arrive(rung, epoch, config, curve)
        arrivals = self._arrivals[rung]
        if self._scouting and len(arrivals) <= rung.scouts:
            return True
        own, own_cost = arrivals[config]
        rivals = [badness for badness, cost in arrivals.values() if cost <= own_cost]
        return sum(badness < own for badness in rivals) >= max(len(rivals) // rung.one_in, 1)

    def learn(self, finding: Finding, curve: Curve) -> None:
        for epoch, rung in _rungs_by_epoch(finding.config).items():
            if epoch in curve:
                self._arrive(rung, epoch, finding.config, curve)

    def _arrive(self, rung: _Rung, epoch: int, config: Config, curve: Curve) -> None:
        arrivals = self._arrivals[rung]
        arrivals[config] = least_by(epoch, curve), self._space.cost(config)
        if len(arrivals) > _RIVALS:
            del arrivals[next(iter(arrivals))]


def _rungs_by_epoch(config: Config) -> dict[int, _Rung]:
    """Where a trial is so short that rungs fall together, the first of them counts."""
    return {epoch_at(rung.percent, config): rung for rung in reversed(_RUNGS)}


class _Median:
    """Optuna's, which looks at complete trials alone."""

    def __init__(self, warm_up: int) -> None:
        self._pruner = optuna.pruners.MedianPruner(n_warmup_steps=warm_up)
        self._latest: deque[FrozenTrial] = deque(maxlen=_RIVALS // 2)
        self._study, self._size = new_study(), 0

    def should_prune(self, config: Config, epoch: int, curve: Curve) -> bool:
        return self._pruner.prune(self._study, create_trial(state=TrialState.RUNNING, intermediate_values=dict(curve)))

    def learn(self, finding: Finding, curve: Curve) -> None:
        if finding.status != "complete":
            return
        if self._size == _RIVALS:
            self._study, self._size = new_study(self._latest), len(self._latest)
        self._latest.append(create_trial(value=finding.badness, intermediate_values=dict(curve)))
        self._study.add_trial(self._latest[-1])
        self._size += 1

"""The pruner `halving`."""

from typing import NamedTuple

from dlstm.search.forecast import Forecast
from dlstm.search.observations import Curve, Observation, best_value_by, epoch_at
from dlstm.search.pruners.base import MOST_REMEMBERED, Pruner
from dlstm.search.space import Space
from dlstm.spec.records import Config


class _Rung(NamedTuple):
    """A point in training at which trials are compared."""

    percent: int  # of a trial's epochs
    reduction_factor: int  # one trial in this many goes on
    startup_trials: int  # the first to arrive are stopped: nothing says yet that they are worth training further


class _RungEntry(NamedTuple):
    value: float  # the best objective value by that rung
    cost: int


_RUNGS = (
    _Rung(percent=5, reduction_factor=2, startup_trials=3),
    _Rung(percent=20, reduction_factor=3, startup_trials=1),
    _Rung(percent=50, reduction_factor=3, startup_trials=0),
)
_LARGE_SEARCH = 50  # trials, and points of the space; a smaller search cannot spare any start-up trials


class HalvingPruner(Pruner):
    """Asynchronous successive halving (Li et al., 2020), which compares a trial with those that cost no more.

    Optuna's own knows no cost, and ties the spacing of its rungs to the share that it keeps.
    """

    def __init__(self, space: Space, forecast: Forecast) -> None:
        super().__init__(space, forecast)
        self._stops_startup_trials = min(space.most_trials, space.point_count) >= _LARGE_SEARCH
        self._entries: dict[_Rung, dict[Config, _RungEntry]] = {rung: {} for rung in _RUNGS}

    def should_prune(self, config: Config, epoch: int, curve: Curve) -> bool:
        """Whether the trial is at a rung, and not among the best of those that reached it."""
        rung = _rungs_by_epoch(config).get(epoch)
        if rung is None:
            return False
        self._record(rung, epoch, config, curve)
        entries = self._entries[rung]
        if self._stops_startup_trials and len(entries) <= rung.startup_trials:
            return True
        own = entries[config]
        competing = [entry.value for entry in entries.values() if entry.cost <= own.cost]
        promoted = max(len(competing) // rung.reduction_factor, 1)
        better = sum(value < own.value for value in competing)
        return better >= promoted

    def observe(self, observation: Observation, curve: Curve) -> None:
        """Record the trial at each rung that it reached."""
        for epoch, rung in _rungs_by_epoch(observation.config).items():
            if epoch in curve:
                self._record(rung, epoch, observation.config, curve)

    def _record(self, rung: _Rung, epoch: int, config: Config, curve: Curve) -> None:
        entries = self._entries[rung]
        entries[config] = _RungEntry(best_value_by(epoch, curve), self.space.cost(config))
        if len(entries) > MOST_REMEMBERED:
            oldest = next(iter(entries))
            del entries[oldest]


def _rungs_by_epoch(config: Config) -> dict[int, _Rung]:
    """Where a trial is so short that rungs fall together, the first of them counts."""
    return {epoch_at(rung.percent, config): rung for rung in reversed(_RUNGS)}

"""The pruner `forecast`, which is the default."""

from dlstm.search.forecast import Forecast, stages_by_epoch
from dlstm.search.observations import Curve, Observation
from dlstm.search.pruners.base import Pruner
from dlstm.search.pruners.halving import HalvingPruner
from dlstm.search.space import Space
from dlstm.spec.records import Config

_THRESHOLD = 0.05
_THRESHOLD_DECAY = 0.6


class ForecastPruner(Pruner):
    """Stops a trial that is unlikely to beat the best complete trial that costs no more.

    The forecast can be sure and wrong, and learns that only from a trial that ends. So each pruned trial lowers the
    threshold, and each complete one restores it.
    """

    def __init__(self, space: Space, forecast: Forecast) -> None:
        super().__init__(space, forecast)
        self._halving = HalvingPruner(space, forecast)
        self._threshold = _THRESHOLD

    def should_prune(self, config: Config, epoch: int, curve: Curve) -> bool:
        """Whether the trial has ended a stage with a probability of improvement below the threshold.

        Until there is a complete trial to compare with, only a trial that `halving` would stop can be stopped.
        """
        if epoch not in stages_by_epoch(config):
            return False
        cost = self.space.cost(config)
        best = self.forecast.best_complete(cost)
        if best is not None:
            return self._is_unlikely_to_beat(config, [best.config])
        if not self._halving.should_prune(config, epoch, curve):
            return False
        # With many trials at once, halving alone could use up the search before any has shown which ones end well.
        others = [running for running in self.forecast.running(cost) if running != config]
        return not others or self._is_unlikely_to_beat(config, others)

    def observe(self, observation: Observation, curve: Curve) -> None:
        """Adapt the threshold."""
        self._halving.observe(observation, curve)
        if observation.status == "complete":
            self._threshold = _THRESHOLD
        elif observation.status == "pruned" and self.forecast.best_complete() is not None:
            self._threshold *= _THRESHOLD_DECAY

    def _is_unlikely_to_beat(self, config: Config, others: list[Config]) -> bool:
        return self.forecast.probability_of_improvement(config, others) < self._threshold

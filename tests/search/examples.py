"""The smallest useful sampler and pruner. `test_contracts.py` adds them by name, as any new one is added."""

from dlstm.search.pruners.base import Pruner
from dlstm.search.samplers.base import Sampler


class ClimbingSampler(Sampler):
    """Hill climbing: a neighbour of the best complete trial."""

    def candidates(self):
        best = self.forecast.best_complete()
        if best is not None:
            yield from self.neighbourhood(self.space.at(best.point))
        yield from self.random_candidates()


class RecordPruner(Pruner):
    """Stops a trial that has not matched the best complete one by the middle of its training."""

    def should_prune(self, config, epoch, curve):
        best = self.forecast.best_complete()
        return best is not None and 2 * epoch >= config.train.epochs and min(curve.values()) > best.value

"""The pruner `none`."""

from dlstm.search.observations import Curve
from dlstm.search.pruners.base import Pruner
from dlstm.spec.records import Config


class NeverPruner(Pruner):
    """Lets every trial run to its end."""

    def should_prune(self, config: Config, epoch: int, curve: Curve) -> bool:
        """Always False."""
        return False

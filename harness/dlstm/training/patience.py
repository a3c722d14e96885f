"""Early stopping: a trial ends when it has not improved for `train.patience` epochs."""

import math

from dlstm.spec.ranking import sort_key
from dlstm.spec.records import Epoch
from dlstm.spec.train import TrainOptions


class Patience:
    """Counts the epochs since a trial last improved on validation.

    With `monitor: score`, only the best score so far is an improvement. With `monitor: both`, the lowest loss so far
    is one too: a score such as accuracy can stand still for many epochs while the network is learning.
    An improvement must be more than `least_improvement`, as a share of the new value.
    """

    def __init__(self, options: TrainOptions, maximize: bool, least_improvement: float = 0.0) -> None:
        self.lowest_loss = math.inf  # at its last improvement
        self._best_score_key = math.inf
        self._options = options
        self._maximize = maximize
        self._least_improvement = least_improvement
        self._last_epoch = 0
        self._counted_from = options.relax_after  # a trial does not stop before its extra blocks are freed

    def observe(self, epoch: Epoch) -> bool:
        """Take in the next epoch, and return whether it is an improvement."""
        improved = False
        score_key = sort_key(epoch.valid_score, self._maximize)
        if self._improves(score_key, self._best_score_key):
            self._best_score_key = score_key
            improved = True
        if self._improves(epoch.valid_loss, self.lowest_loss):
            self.lowest_loss = epoch.valid_loss
            improved = improved or self._options.monitor == "both"
        if improved:
            self._counted_from = max(self._counted_from, epoch.epoch)
        self._last_epoch = epoch.epoch
        return improved

    def is_exhausted(self) -> bool:
        """Whether the trial should stop after the last epoch observed."""
        return self._last_epoch - self._counted_from >= self._options.patience

    def _improves(self, value: float, lowest: float) -> bool:
        return value + self._least_improvement * abs(value) < lowest

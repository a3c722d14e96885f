"""Early stopping: a trial ends when it has not improved for `train.patience` epochs."""

import math

from dlstm.spec.ranking import sort_key
from dlstm.spec.records import Epoch
from dlstm.spec.train import TrainOptions


class Patience:
    """Counts the epochs since a trial last improved on validation.

    With `monitor: score`, only the best score so far is an improvement. With `monitor: both`, the lowest loss so far
    is one too: a score such as accuracy can stand still for many epochs while the network is learning.
    """

    def __init__(self, options: TrainOptions, maximize: bool) -> None:
        self._options = options
        self._maximize = maximize
        self._best_score_key = math.inf
        self._lowest_loss = math.inf
        self._last_epoch = 0
        self._counted_from = options.relax_after  # a trial does not stop before its extra blocks are freed

    def observe(self, epoch: Epoch) -> None:
        """Take in the next epoch. A resumed trial passes all its earlier epochs again."""
        score_key = sort_key(epoch.valid_score, self._maximize)
        score_improved = score_key < self._best_score_key
        loss_improved = epoch.valid_loss < self._lowest_loss
        if score_improved or (loss_improved and self._options.monitor == "both"):
            self._counted_from = max(self._counted_from, epoch.epoch)
        self._best_score_key = min(self._best_score_key, score_key)
        self._lowest_loss = min(self._lowest_loss, epoch.valid_loss)
        self._last_epoch = epoch.epoch

    def is_exhausted(self) -> bool:
        """Whether the trial should stop after the last epoch observed."""
        return self._last_epoch - self._counted_from >= self._options.patience

"""A trial's learning rate in each epoch, and when it stops.

A schedule's state follows from the epochs that it has observed, so a resumed trial only passes them again.
"""

import math
from typing import Protocol

from dlstm.spec.records import Epoch
from dlstm.spec.train import PLATEAU, TrainOptions
from dlstm.training.patience import Patience

_LEAST_IMPROVEMENT = 0.002  # relative; smaller ones would keep a trial going for nothing
_LEAST_GAIN_FROM_COOLING = 0.05  # of the validation loss, for another round at the full rate
_LAST_COOLING_SHARE = 0.25  # of the budget


class Schedule(Protocol):
    """Says how to train the epoch after the last one observed."""

    def observe(self, epoch: Epoch) -> None:
        """Take in the next epoch."""

    def learning_rate(self) -> float:
        """The rate of the next epoch."""

    def pins_extra_blocks(self) -> bool:
        """Whether the extra blocks stay zero in the next epoch, as `train.relax_after` asks."""

    def is_finished(self) -> bool:
        """Whether there is no next epoch."""


def schedule_for(options: TrainOptions, maximize: bool) -> Schedule:
    """The schedule that a trial's options name. `maximize` says whether a higher score is better."""
    if options.schedule == PLATEAU:
        return PlateauSchedule(options, maximize)
    return FixedSchedule(options, maximize)


class FixedSchedule:
    """The schedules `cosine` and `constant`, whose rates are known in advance, with early stopping."""

    def __init__(self, options: TrainOptions, maximize: bool) -> None:
        self._options = options
        self._patience = Patience(options, maximize)
        self._epochs_done = 0

    def observe(self, epoch: Epoch) -> None:
        """Take in the next epoch."""
        self._patience.observe(epoch)
        self._epochs_done = epoch.epoch

    def learning_rate(self) -> float:
        """The rate of the next epoch."""
        return self._options.rate_in(self._epochs_done + 1)

    def pins_extra_blocks(self) -> bool:
        """Whether fewer than `relax_after` epochs are done."""
        return self._epochs_done < self._options.relax_after

    def is_finished(self) -> bool:
        """Whether the epochs or the patience have run out."""
        return self._epochs_done == self._options.epochs or self._patience.is_exhausted()


class PlateauSchedule:
    """The schedule `plateau`, which trains until the network stops improving or `epochs` are done.

    With `relax_after`, it does so twice: with the extra blocks pinned, for at most that many epochs, and then without.
    """

    def __init__(self, options: TrainOptions, maximize: bool) -> None:
        self._options = options
        self._maximize = maximize
        self._is_pinned = options.relax_after > 0
        self._phase = _PlateauPhase(options, maximize, budget=options.relax_after or options.epochs)

    def observe(self, epoch: Epoch) -> None:
        """Take in the next epoch."""
        self._phase.observe(epoch)
        if self._is_pinned and self._phase.is_finished:
            self._is_pinned = False
            self._phase = _PlateauPhase(self._options, self._maximize, budget=self._options.epochs - epoch.epoch)

    def learning_rate(self) -> float:
        """The rate of the next epoch."""
        return self._options.learning_rate * self._phase.share_of_rate()

    def pins_extra_blocks(self) -> bool:
        """Whether the first of two phases is under way."""
        return self._is_pinned

    def is_finished(self) -> bool:
        """Whether the last phase has ended."""
        return self._phase.is_finished


class _PlateauPhase:
    """Holds the full rate while the network improves, and on a plateau *cools down*: the rate falls linearly to zero.

    A plateau is half the patience without an improvement, and the cool-down takes the other half. The patience is
    `train.patience`, or the number of epochs up to the last improvement if that is more. So a network that has improved
    for long is not stopped by a few noisy epochs.

    If the cool-down gains much, it was the high rate that held the loss up, and not a lack of things to learn. The full
    rate then comes back. Otherwise the phase ends. The end of the budget is always a cool-down.
    """

    def __init__(self, options: TrainOptions, maximize: bool, budget: int) -> None:
        self.is_finished = False
        self._least_patience = options.patience
        self._budget = budget
        self._patience = Patience(options, maximize, least_improvement=_LEAST_IMPROVEMENT)
        self._epochs_done = 0
        self._improved_at = 0  # like the cool-down's epochs, counted from the start of this phase
        self._cooling = range(0)
        self._loss_before_cooling = math.inf

    def share_of_rate(self) -> float:
        """The next epoch's rate, as a share of the full one."""
        if not self._cooling:
            return 1.0
        return (self._cooling.stop - self._epochs_done - 1) / (len(self._cooling) + 1)

    def observe(self, epoch: Epoch) -> None:
        """Take in the next epoch."""
        self._epochs_done += 1
        if self._patience.observe(epoch):
            self._improved_at = self._epochs_done
        if self._epochs_done == self._budget:
            self.is_finished = True
        elif not self._cooling:
            self._cool_if_due()
        elif self._epochs_done == self._cooling[-1]:
            self._end_cooling()

    def _cool_if_due(self) -> None:
        half_patience = math.ceil(max(self._least_patience, self._improved_at) / 2)
        epochs_left = self._budget - self._epochs_done
        if self._epochs_done - self._improved_at >= half_patience:
            length = min(half_patience, epochs_left)
        elif epochs_left <= _LAST_COOLING_SHARE * self._budget:
            length = epochs_left
        else:
            return
        self._cooling = range(self._epochs_done + 1, self._epochs_done + 1 + length)
        self._loss_before_cooling = self._patience.lowest_loss

    def _end_cooling(self) -> None:
        gain = self._loss_before_cooling - self._patience.lowest_loss
        self.is_finished = gain <= _LEAST_GAIN_FROM_COOLING * abs(self._loss_before_cooling)
        self._cooling = range(0)
        self._improved_at = self._epochs_done

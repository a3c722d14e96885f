"""Keeps a full read-out of many taps as stable in training as a read-out of one.

Neighbouring states are often alike, and then every tap's weights get the same gradient. Adam moves each weight by about
the learning rate, so k taps would move the answer k times as far as one does. The part of the gradient and of the step
that all taps share is therefore divided by k. What tells one tap from another is learned at the full rate.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dlstm.models.readout import Readout


@contextmanager
def damped_taps(readout: Readout) -> Iterator[None]:
    """A context for one backward pass and its optimiser's step. It changes only a full read-out of several taps."""
    if readout.taps == 1 or readout.tap_weight is not None:
        yield
        return
    before = readout.weight.detach().clone()
    with readout.weight.register_hook(lambda gradient: _damped(gradient, readout.taps)):
        yield
    with torch.no_grad():
        torch.add(before, _damped(readout.weight - before, readout.taps), out=readout.weight)


def _damped(change: Tensor, taps: int) -> Tensor:
    """A change of the weights (outputs, taps * state_size), with its mean over the taps divided by their number."""
    by_tap = change.unflatten(1, (taps, -1))
    return by_tap.sub(by_tap.mean(dim=1, keepdim=True), alpha=1 - 1 / taps).flatten(1)

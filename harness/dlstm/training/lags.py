"""Which past input each unit carries. This gives an order to the interchangeable units of a full matrix."""

import torch
from torch import Tensor

from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.records import Unit

_STEPS_PAST_THE_DELAY = 8


@torch.no_grad()
def unit_lags(network: DelayedLSTM, x: Tensor, lengths: Tensor | None) -> list[Unit]:
    """Each unit's lag: how many steps after a change of the input the unit changes.

    One step's input is swapped for one from elsewhere in the batch. The lag is the mean number of steps from the swap,
    weighted by the unit's squared change at each. It is NaN for a unit that does not change.
    """
    time = x.shape[1]
    if lengths is not None:  # keep the longer half of the sequences, cut to one length
        time = int(lengths.median())
        x = x[lengths >= time, :time]
    window = min(network.wiring.delay + _STEPS_PAST_THE_DELAY, time)
    swapped_step = (time - window) // 2
    other_inputs = x.flip(0)[:, (swapped_step + time // 2) % time]
    original = x[:, : swapped_step + window]
    swapped = original.clone()
    swapped[:, swapped_step] = other_inputs

    change = (network.states(swapped) - network.states(original))[:, swapped_step:].flatten(2)
    energy = change.double().square().mean(dim=0)  # (window, units)
    steps_since_swap = torch.arange(window, dtype=energy.dtype, device=energy.device)
    lags = steps_since_swap @ energy / energy.sum(dim=0)
    return [Unit(number, lag) for number, lag in enumerate(lags.tolist(), 1)]

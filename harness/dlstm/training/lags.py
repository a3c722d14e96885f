"""Which past input each unit carries. It gives an order to the interchangeable units of a full matrix."""

import torch
from torch import Tensor

from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.records import Unit

_STEPS_PAST_THE_DELAY = 8


@torch.no_grad()
def unit_lags(network: DelayedLSTM, x: Tensor, lengths: Tensor | None) -> list[Unit]:
    """Swap one step's input for that of another place, and see how many steps later each unit changes.

    A unit's lag is the centre of that change's energy. It is NaN for a unit that does not change.
    """
    time = x.shape[1] if lengths is None else int(lengths.median())
    x = x[:, :time] if lengths is None else x[lengths >= time, :time]
    window = min(network.wiring.delay + _STEPS_PAST_THE_DELAY, time)
    step = (time - window) // 2
    x, donors = x[:, : step + window], x.flip(0)[:, (step + time // 2) % time]
    swapped = x.clone()
    swapped[:, step] = donors
    change = (network.states(swapped) - network.states(x))[:, step:].flatten(2)
    energy = change.double().square().mean(dim=0)  # (window, units)
    lags = torch.arange(window, dtype=energy.dtype, device=energy.device) @ energy / energy.sum(dim=0)
    return [Unit(number, lag) for number, lag in enumerate(lags.tolist(), 1)]

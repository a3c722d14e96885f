"""Delay lines around a recurrence: on its input, and on its output.

A *delay line* keeps the last few values of a signal, and a *tap* is one of those values. Nothing in a line is learned,
so the lines are built here in plain torch, and the recurrence between them runs on any back end.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from dlstm.spec.wiring import NO_TAPS, Taps, Wiring

# A back end's `recurrence` with its initial state and its weights filled in. It takes a wiring, x and the lengths.
Recurrence = Callable[[Wiring, Tensor, Tensor | None], Tensor]


def side_by_side(signal: Tensor, taps: int) -> Tensor:
    """(batch, time + taps - 1, features) -> (batch, time, taps * features): each run of steps, oldest first."""
    if taps == 1:
        return signal
    if signal.shape[1] < taps:  # `time` is 0
        return signal[:, :0].repeat(1, 1, taps)
    return signal.unfold(1, taps, 1).transpose(2, 3).flatten(2)


def tapped_inputs(x: Tensor, taps: int) -> Tensor:
    """(batch, time, features) -> (batch, time, taps * features): each input after those before it, or after zeros."""
    if taps == 1:
        return x
    return side_by_side(pad(x, (0, 0, taps - 1, 0)), taps)


def zero_past_lengths(sequences: Tensor, lengths: Tensor | None) -> Tensor:
    """(batch, time, features) with zeros past each sequence's length."""
    if lengths is None:
        return sequences
    is_within = torch.arange(sequences.shape[1], device=sequences.device) < lengths[:, None]
    return torch.where(is_within[..., None], sequences, 0)


def output_history(
    run: Recurrence, wiring: Wiring, taps: Taps, x: Tensor, lengths: Tensor | None, initial_h: Tensor | None
) -> Tensor:
    """The output layers' h at every step that a tap reads: (batch, time + taps.output - 1, wiring.output_size).

    The taps of position t are entries t to t + taps.output - 1. `initial_h` is (layers, batch, width), or None.
    """
    if taps == NO_TAPS:
        return run(wiring, x, lengths)

    # Until this step no input has reached the output layers, and they all keep their initial state.
    first_run = min(wiring.depth, *(wiring.hold[layer] for layer in wiring.output_layers))
    # The rest of the delay becomes zeros after x. The input line empties during them, and their states are returned.
    extra_steps = wiring.delay - first_run
    extended = pad(zero_past_lengths(x, lengths), (0, 0, 0, extra_steps))
    extended_lengths = None if lengths is None else lengths + extra_steps
    history = run(replace(wiring, delay=first_run), tapped_inputs(extended, taps.input), extended_lengths)

    first_tapped = wiring.delay - taps.output + 1
    if first_tapped == first_run:
        return history
    if first_tapped > first_run:
        return history[:, first_tapped - first_run :]
    if initial_h is None:
        return pad(history, (0, 0, first_run - first_tapped, 0))
    held = torch.cat([initial_h[layer] for layer in wiring.output_layers], dim=1)
    held_steps = held[:, None].expand(-1, first_run - max(first_tapped, 0), -1)
    return pad(torch.cat([held_steps, history], dim=1), (0, 0, max(-first_tapped, 0), 0))

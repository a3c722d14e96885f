"""From sequences to a recurrence's steps and back, in torch operations that never wait for the device."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from dlstm.spec.wiring import Wiring


def to_steps(wiring: Wiring, x: Tensor, lengths: Tensor | None) -> Tensor:
    """(batch, time, features) -> (time + delay, batch, features), with zeros after each sequence's own end."""
    time_first = _oriented(wiring, x, lengths).transpose(0, 1)
    return pad(time_first, (0, 0, 0, 0, 0, wiring.delay))


def from_steps(wiring: Wiring, h: Tensor, lengths: Tensor | None) -> Tensor:
    """Every layer's h after each step, (steps, batch, layers, width) -> the outputs, (batch, time, output_size)."""
    outputs = h[wiring.delay :, :, wiring.output_layers[0] :].flatten(2)
    return _oriented(wiring, outputs.transpose(0, 1), lengths)


def _oriented(wiring: Wiring, sequences: Tensor, lengths: Tensor | None) -> Tensor:
    """(batch, time, features), zero past each length, and reversed within it if the wiring reads backwards."""
    if lengths is None:
        return sequences.flip(1) if wiring.reverse else sequences
    time = sequences.shape[1]
    to_end = (lengths[:, None] - 1 - torch.arange(time, device=lengths.device))[..., None]
    if wiring.reverse:
        sequences = sequences.gather(1, to_end.clamp(0, time - 1).expand_as(sequences))
    return torch.where(to_end >= 0, sequences, 0)

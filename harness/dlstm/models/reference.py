"""The d-LSTM as its equations, in plain torch. Every other back end is held to this one."""

import torch
from torch import Tensor, sigmoid, tanh

from dlstm.spec.wiring import INPUT, Wiring


def recurrence(
    wiring: Wiring,
    x: Tensor,  # (batch, time, input_size)
    lengths: Tensor | None,  # (batch,)
    state: Tensor | None,  # (2, layers, batch, width): h, then c
    weight: Tensor,  # (weight_rows, 4 * width)
    bias: Tensor,  # (layers, 4 * width)
    gate_weight: Tensor | None,  # (gate_size,)
) -> Tensor:
    """The outputs (batch, time, output_size), aligned with x, and zero past each sequence's end."""
    batch, time, _ = x.shape
    if lengths is None:
        lengths = torch.full((batch,), time, device=x.device)
    if state is None:
        state = x.new_zeros(2, wiring.layers, batch, wiring.width)
    inside = (torch.arange(time, device=x.device) < lengths[:, None])[..., None]
    x = torch.where(inside, _backwards(x, lengths) if wiring.reverse else x, 0)
    x = torch.cat([x, x.new_zeros(batch, wiring.delay, wiring.input_size)], dim=1)

    def cell(layer: int, seen: dict[int, Tensor], c: Tensor) -> tuple[Tensor, Tensor]:
        z = bias[layer]
        for span in wiring.spans_into(layer):
            contribution = seen[span.source] @ weight[span.rows]
            if span.gate and gate_weight is not None:
                u, b = gate_weight[span.gate][:-1], gate_weight[span.gate][-1]
                contribution = sigmoid(torch.cat([seen[layer - 1], seen[layer]], dim=1) @ u + b)[:, None] * contribution
            z = z + contribution
        i, f, g, o = z.chunk(4, dim=1)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        return sigmoid(o) * tanh(c), c

    h, c = list(state[0]), list(state[1])
    outputs = [x.new_zeros(batch, 0, wiring.output_size)]
    for step in range(time + wiring.delay):
        seen = {INPUT: x[:, step], **dict(enumerate(h))}  # all layers step at once, from the state before
        for layer in range(wiring.layers):
            if step >= wiring.hold[layer]:
                h[layer], c[layer] = cell(layer, seen, c[layer])
        if step >= wiring.delay:
            outputs.append(torch.cat([h[layer] for layer in wiring.output_layers], dim=1)[:, None])
    y = torch.cat(outputs, dim=1)
    return torch.where(inside, _backwards(y, lengths) if wiring.reverse else y, 0)


def _backwards(sequences: Tensor, lengths: Tensor) -> Tensor:
    """Each sequence reversed within its own length."""
    positions = (lengths[:, None] - 1 - torch.arange(sequences.shape[1], device=sequences.device)).clamp(min=0)
    return sequences.take_along_dim(positions[..., None], dim=1)

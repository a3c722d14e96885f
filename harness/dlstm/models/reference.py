"""The d-LSTM as its equations, in plain torch. Every other back end is held to this one."""

from collections.abc import Mapping

import torch
from torch import Tensor, sigmoid, tanh

from dlstm.kernels.alignment import from_steps, to_steps
from dlstm.spec.wiring import INPUT, Span, Wiring


def recurrence(
    wiring: Wiring,
    x: Tensor,  # (batch, time, input_size), not empty
    lengths: Tensor | None,  # (batch,)
    state: Tensor | None,  # (2, layers, batch, width): h, then c
    weight: Tensor,  # (weight_rows, 4 * width)
    bias: Tensor,  # (layers, 4 * width)
    gate_weight: Tensor | None,  # (gate_size,)
) -> Tensor:
    """The outputs (batch, time, output_size), aligned with x, and zero past each sequence's end."""
    h, c = map(list, x.new_zeros(2, wiring.layers, len(x), wiring.width) if state is None else state)
    history = []
    for step, x_t in enumerate(to_steps(wiring, x, lengths)):
        seen = {INPUT: x_t, **dict(enumerate(h))}  # all layers step at once, from the state before
        for layer in range(wiring.layers):
            if step >= wiring.hold[layer]:
                h[layer], c[layer] = cell(wiring, weight, bias, gate_weight, layer, seen, c[layer])
        history.append(torch.stack(h, dim=1))
    return from_steps(wiring, torch.stack(history), lengths)


def cell(
    wiring: Wiring,
    weight: Tensor,
    bias: Tensor,
    gate_weight: Tensor | None,
    layer: int,
    seen: Mapping[int, Tensor],  # x and each layer's h
    c: Tensor,
) -> tuple[Tensor, Tensor]:
    """One layer's next h and c."""
    z = bias[layer]
    for span in wiring.spans_into(layer):
        contribution = seen[span.source] @ weight[span.rows]
        if span.gate and gate_weight is not None:
            contribution = opening(span, seen, gate_weight)[:, None] * contribution
        z = z + contribution
    i, f, g, o = z.chunk(4, dim=1)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def opening(span: Span, seen: Mapping[int, Tensor], gate_weight: Tensor) -> Tensor:
    """A gated block's scalar, from its target layer and the one below."""
    u, b = gate_weight[span.gate][:-1], gate_weight[span.gate][-1]
    return sigmoid(torch.cat([seen[span.target - 1], seen[span.target]], dim=-1) @ u + b)

"""The d-LSTM as its equations, in plain torch. Every other back end is held to this one."""

import torch
from torch import Tensor, sigmoid, tanh

from dlstm.kernels.alignment import from_steps, to_steps
from dlstm.spec.wiring import INPUT, Wiring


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
        h, c = advance(wiring, step, x_t, h, c, weight, bias, gate_weight)
        history.append(torch.stack(h, dim=1))
    return from_steps(wiring, torch.stack(history), lengths)


def advance(
    wiring: Wiring,
    step: int,
    x: Tensor,
    h: list[Tensor],
    c: list[Tensor],
    weight: Tensor,
    bias: Tensor,
    gate_weight: Tensor | None,
) -> tuple[list[Tensor], list[Tensor]]:
    """One step. All layers take it at once, from the state before it."""
    seen, h, c = {INPUT: x, **dict(enumerate(h))}, list(h), list(c)
    for layer in range(wiring.layers):
        if step < wiring.hold[layer]:
            continue
        z = bias[layer]
        for span in wiring.spans_into(layer):
            contribution = seen[span.source] @ weight[span.rows]
            if span.gate and gate_weight is not None:
                u, b = gate_weight[span.gate][:-1], gate_weight[span.gate][-1]
                contribution = sigmoid(torch.cat([seen[layer - 1], seen[layer]], dim=1) @ u + b)[:, None] * contribution
            z = z + contribution
        i, f, g, o = z.chunk(4, dim=1)
        c[layer] = sigmoid(f) * c[layer] + sigmoid(i) * tanh(g)
        h[layer] = sigmoid(o) * tanh(c[layer])
    return h, c

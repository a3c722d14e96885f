"""Ungated networks on nn.LSTM's own kernel, which is cuDNN on a GPU and oneDNN on a CPU."""

import warnings

import torch
from torch import Tensor

from dlstm.kernels.alignment import from_steps, to_steps
from dlstm.kernels.precision import bfloat16_allowed
from dlstm.spec.wiring import INPUT, Wiring


def recurrence(
    wiring: Wiring, x: Tensor, lengths: Tensor | None, state: Tensor | None, weight: Tensor, bias: Tensor, _: None
) -> Tensor:
    """See `dlstm.models.reference.recurrence`."""
    steps = to_steps(wiring, x, lengths)
    if state is None:
        state = x.new_zeros(2, wiring.layers, len(x), wiring.width)
    if bfloat16_allowed(x):
        steps, state, weight, bias = (tensor.bfloat16() for tensor in (steps, state, weight, bias))
    run = _as_a_stack if wiring.is_stack else _as_one_layer
    with torch.autocast(x.device.type, enabled=False):
        return from_steps(wiring, run(wiring, steps, state, weight, bias), lengths).to(x.dtype)


def _as_a_stack(wiring: Wiring, steps: Tensor, state: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Theorem 2 read backwards, which spends nothing on the empty blocks. Only the last layer's h is real."""
    blocks = iter(weight.split([span.size for span in wiring.spans]))
    layers = [[next(blocks).T, next(blocks).T, each] for each in bias]
    depth = wiring.layers - 1
    last, _ = _lstm(steps[: len(steps) - depth], state, layers)
    late = torch.cat([last.new_zeros(depth, *last.shape[1:]), last]) if depth else last
    return late[:, :, None].expand(-1, -1, wiring.layers, -1)


def _as_one_layer(wiring: Wiring, steps: Tensor, state: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """One wide LSTM with zeros in the empty blocks. It takes single steps for as long as any layer is held."""
    layers, width = wiring.layers, wiring.width
    places = [(span.target, span.source) for span in wiring.spans]
    blocks = dict(zip(places, weight.split([span.size for span in wiring.spans]), strict=True))

    def matrix(sources: range, size: int) -> Tensor:
        empty = weight.new_zeros(size, 4 * width)
        by_target = [torch.cat([blocks.get((target, source), empty) for source in sources]) for target in range(layers)]
        return torch.stack(by_target).unflatten(2, (4, width)).permute(2, 0, 3, 1).flatten(0, 2)

    flat_bias = bias.unflatten(1, (4, width)).transpose(0, 1).flatten()
    layer = [matrix(range(INPUT, 0), wiring.input_size), matrix(range(layers), width), flat_bias]
    state, history = state.transpose(1, 2), []  # (2, batch, layers, width)
    held_steps = min(max(wiring.hold), len(steps))
    for step in range(held_steps):
        moved = _lstm(steps[step : step + 1], state.flatten(2)[:, None], [layer])[1].view(state.shape)
        parts = [(moved if step >= hold else state)[:, :, index] for index, hold in enumerate(wiring.hold)]
        state = torch.stack(parts, dim=2)
        history.append(state[:1].flatten(2))
    if held_steps < len(steps):
        history.append(_lstm(steps[held_steps:], state.flatten(2)[:, None], [layer])[0])
    return (torch.cat(history) if held_steps else history[0]).unflatten(2, (layers, width))


def _lstm(steps: Tensor, state: Tensor, layers: list[list[Tensor]]) -> tuple[Tensor, Tensor]:
    """The last layer's outputs and the final state, from each layer's input weights, recurrent weights and bias."""
    flat = [tensor.contiguous() for layer in layers for tensor in (*layer, torch.zeros_like(layer[-1]))]
    with warnings.catch_warnings():
        # The weights are derived anew in each call, so cuDNN's copy of them cannot be avoided.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
        initial = state.contiguous().unbind()
        outputs, h, c = torch.lstm(steps, initial, flat, True, len(layers), 0.0, torch.is_grad_enabled(), False, False)
    return outputs, torch.stack([h, c])

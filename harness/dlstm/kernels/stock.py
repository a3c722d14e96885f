"""Ungated networks on nn.LSTM's own kernel, which is cuDNN on a GPU and oneDNN on a CPU."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from dlstm.kernels.alignment import from_steps, to_steps
from dlstm.kernels.precision import bfloat16_allowed
from dlstm.spec.wiring import INPUT, Wiring


class _LstmWeights(NamedTuple):
    """One layer's parameters, as nn.LSTM lays them out."""

    input: Tensor  # (4 * units, inputs)
    recurrent: Tensor  # (4 * units, units)
    bias: Tensor  # (4 * units,)


def recurrence(
    wiring: Wiring, x: Tensor, lengths: Tensor | None, state: Tensor | None, weight: Tensor, bias: Tensor, _: None
) -> Tensor:
    """The outputs (batch, time, output_size), for the arguments of `dlstm.models.reference.recurrence`."""
    steps = to_steps(wiring, x, lengths)
    if state is None:
        state = x.new_zeros(2, wiring.layers, len(x), wiring.width)
    if bfloat16_allowed(x):
        steps, state, weight, bias = (tensor.bfloat16() for tensor in (steps, state, weight, bias))
    run = _as_a_stack if wiring.is_stack else _as_one_layer
    with torch.autocast(x.device.type, enabled=False):
        return from_steps(wiring, run(wiring, steps, state, weight, bias), lengths).to(x.dtype)


def _as_a_stack(wiring: Wiring, steps: Tensor, state: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """(steps, batch, input_size) -> h, (steps, batch, layers, width), of which only the last layer is real.

    It runs the stacked LSTM that equals the network (the paper's Theorem 2), and so spends nothing on empty blocks.
    """
    blocks = weight.split([span.size for span in wiring.spans])  # for each layer: from below, then from itself
    layers = [_LstmWeights(blocks[2 * index].T, blocks[2 * index + 1].T, each) for index, each in enumerate(bias)]
    depth = wiring.layers - 1
    last_h, _ = _lstm(steps[: len(steps) - depth], state, layers)
    if depth:
        last_h = torch.cat([last_h.new_zeros(depth, *last_h.shape[1:]), last_h])
    return last_h[:, :, None].expand(-1, -1, wiring.layers, -1)


def _as_one_layer(wiring: Wiring, steps: Tensor, state: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """(steps, batch, input_size) -> h, (steps, batch, layers, width), by one wide LSTM.

    It takes single steps for as long as any layer is held, and then all the rest in one call.
    """
    wide = [_dense_weights(wiring, weight, bias)]
    state = state.transpose(1, 2)  # (2, batch, layers, width)
    history = []
    held_steps = min(max(wiring.hold), len(steps))
    for step in range(held_steps):
        _, moved = _lstm(steps[step : step + 1], state.flatten(2)[:, None], wide)
        moved = moved.view(state.shape)
        by_layer = [(moved if step >= hold else state)[:, :, layer] for layer, hold in enumerate(wiring.hold)]
        state = torch.stack(by_layer, dim=2)
        history.append(state[:1].flatten(2))
    if held_steps < len(steps):
        later_h, _ = _lstm(steps[held_steps:], state.flatten(2)[:, None], wide)
        history.append(later_h)
    h = torch.cat(history) if held_steps else history[0]
    return h.unflatten(2, (wiring.layers, wiring.width))


def _dense_weights(wiring: Wiring, weight: Tensor, bias: Tensor) -> _LstmWeights:
    """The network as one layer of `layers * width` units, with zeros in the empty blocks."""
    layers, width = wiring.layers, wiring.width
    places = [(span.target, span.source) for span in wiring.spans]
    blocks = dict(zip(places, weight.split([span.size for span in wiring.spans]), strict=True))

    def matrix(sources: list[int], source_size: int) -> Tensor:
        empty = weight.new_zeros(source_size, 4 * width)
        by_target = [torch.cat([blocks.get((target, source), empty) for source in sources]) for target in range(layers)]
        # (layers, inputs, 4, width) -> (4 * layers * width, inputs)
        return torch.stack(by_target).unflatten(2, (4, width)).permute(2, 0, 3, 1).flatten(0, 2)

    flat_bias = bias.unflatten(1, (4, width)).transpose(0, 1).flatten()
    return _LstmWeights(matrix([INPUT], wiring.input_size), matrix(list(range(layers)), width), flat_bias)


def _lstm(steps: Tensor, state: Tensor, layers: list[_LstmWeights]) -> tuple[Tensor, Tensor]:
    """The last layer's h, (steps, batch, units), and the final state. Both states are (2, layers, batch, units)."""
    # nn.LSTM has a second bias.
    flat = [tensor.contiguous() for layer in layers for tensor in (*layer, torch.zeros_like(layer.bias))]
    with warnings.catch_warnings():
        # The weights are derived anew in each call, so cuDNN's copy of them cannot be avoided.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
        outputs, h, c = torch.lstm(
            steps,
            state.contiguous().unbind(),
            flat,
            has_biases=True,
            num_layers=len(layers),
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
    return outputs, torch.stack([h, c])

"""The one module behind every d-LSTM family and the stacked baseline."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dlstm.models.arguments import Lengths, State, check_input, checked_lengths, stacked_state
from dlstm.models.backends import backend_for, recurrence_of
from dlstm.models.reference import cell
from dlstm.models.streaming import Stream
from dlstm.spec.wiring import Wiring
from dlstm.support.errors import SpecError


class DelayedLSTM(nn.Module):
    """An LSTM whose recurrent matrix is a grid of blocks, and whose output is read late.

    `weight` stacks the non-empty blocks as `wiring.spans` lists them, each (inputs, 4 * width) with the gates in
    nn.LSTM's order. Empty blocks have no parameters.
    """

    hold: Tensor
    gate_weight: Tensor | None

    def __init__(self, wiring: Wiring, backend: str | None = None) -> None:
        super().__init__()
        self.wiring, self._wanted_backend = wiring, backend
        self.input_size, self.output_size = wiring.input_size, wiring.output_size
        self._shapes = (wiring.weight_rows, 4 * wiring.width), (wiring.layers, 4 * wiring.width), (wiring.gate_size,)
        bound = wiring.width**-0.5
        self.weight = nn.Parameter(torch.empty(self._shapes[0]).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(self._shapes[1]).uniform_(-bound, bound))
        gates = torch.empty(self._shapes[2]).uniform_(-bound, bound)
        self.register_parameter("gate_weight", nn.Parameter(gates) if wiring.gate_size else None)
        self.register_buffer("hold", torch.tensor(wiring.hold))
        self.register_load_state_dict_post_hook(_adopt_stored_hold)

    @property
    def backend(self) -> str:
        return backend_for(self.wiring, self.weight, self._wanted_backend)

    def block(self, target: int, source: int) -> Tensor:
        """A view of one block, (width, 4 * width). Layers count from 1, as in the `blocks` table."""
        for span in self.wiring.blocks:
            if (span.target + 1, span.source + 1) == (target, source):
                return self.weight[span.rows]
        problem = f"is not a filled block of {self.wiring.pattern}. Give (target, source), counting layers from 1."
        raise SpecError("block", (target, source), problem)

    def forward(self, x: Tensor, lengths: Lengths = None, state: State = None) -> Tensor:
        """(batch, time, input_size) -> (batch, time, output_size), aligned with x and zero past `lengths`."""
        return self._run(self.wiring, x, lengths, state)

    def states(self, x: Tensor, lengths: Lengths = None) -> Tensor:
        """Every layer's h just after each input, with no delay: (batch, time, layers, width)."""
        watched = replace(self.wiring, output_layers=tuple(range(self.wiring.layers)), delay=0)
        return self._run(watched, x, lengths, None).unflatten(2, (watched.layers, watched.width))

    def _run(self, wiring: Wiring, x: Tensor, lengths: Lengths, state: State) -> Tensor:
        weight, bias, gates = self.weight, self.bias, self.gate_weight
        if (shapes := (weight.shape, bias.shape, (0,) if gates is None else gates.shape)) != self._shapes:
            raise SpecError("parameter shapes", shapes, f"were changed. This network needs {self._shapes}.")
        check_input(x, wiring.input_size, weight)
        initial = stacked_state(state, x, wiring.layers, wiring.width)
        lengths = checked_lengths(lengths, x)
        if not x.numel():
            return x.new_zeros(*x.shape[:2], wiring.output_size)
        recurrence = recurrence_of(backend_for(wiring, weight, self._wanted_backend))
        return recurrence(wiring, x, lengths, initial, weight, bias, gates)

    def stream(self) -> Stream:
        """Start a sequence that arrives one step at a time."""
        return Stream(self.wiring, partial(cell, self.wiring, self.weight, self.bias, self.gate_weight))

    def extra_repr(self) -> str:
        wiring = self.wiring
        return f"{wiring.input_size} -> {wiring.layers}x{wiring.width}, {wiring.pattern}, delay={wiring.delay}"


def _adopt_stored_hold(net: DelayedLSTM, _: Any) -> None:
    net.wiring = replace(net.wiring, hold=tuple(max(steps, 0) for steps in net.hold.tolist()))

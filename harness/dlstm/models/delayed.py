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
from dlstm.models.taps import output_history, side_by_side, tapped_inputs, zero_past_lengths
from dlstm.spec.wiring import NO_TAPS, Taps, Wiring
from dlstm.support.errors import SpecError


class DelayedLSTM(nn.Module):
    """An LSTM whose recurrent matrix is a grid of blocks, and whose output is read late. `dlstm.build` makes one.

    Attributes:
        wiring: Which layer reads which, and when.
        taps: The lengths of the delay lines on the input and on the output.
        weight: (weight_rows, 4 * width). It stacks the input weights and the non-empty blocks as `wiring.spans` lists
            them, with the gates in nn.LSTM's order. Empty blocks have no parameters. The input weights have
            `input_size` rows for each input tap, oldest first.
        bias: (layers, 4 * width).
        gate_weight: (gate_size,) for the gated blocks, or None if there are none.
        hold: (layers,). The first steps during which each layer keeps its initial state. It is saved with the weights.
        input_size: The features of each input.
        output_size: The features of each output: the output layers' units for each output tap, oldest first.
    """

    hold: Tensor
    gate_weight: Tensor | None

    def __init__(self, wiring: Wiring, backend: str | None = None, taps: Taps = NO_TAPS) -> None:
        super().__init__()
        self.wiring = wiring
        self.taps = taps
        self._wanted_backend = backend
        self.input_size = wiring.input_size // taps.input
        self.output_size = wiring.output_size * taps.output
        weight_shape = (wiring.weight_rows, 4 * wiring.width)
        bias_shape = (wiring.layers, 4 * wiring.width)
        gate_shape = (wiring.gate_size,)
        self._shapes = (weight_shape, bias_shape, gate_shape)
        bound = wiring.width**-0.5  # as in nn.LSTM
        self.weight = nn.Parameter(torch.empty(weight_shape).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(bias_shape).uniform_(-bound, bound))
        gates = torch.empty(gate_shape).uniform_(-bound, bound)
        self.register_parameter("gate_weight", nn.Parameter(gates) if wiring.gate_size else None)
        self.register_buffer("hold", torch.tensor(wiring.hold))
        self.register_load_state_dict_post_hook(_adopt_stored_hold)

    @property
    def backend(self) -> str:
        """The name of the back end that the network runs on, at its present device and type."""
        return backend_for(self.wiring, self.weight, self._wanted_backend)

    def block(self, target: int, source: int) -> Tensor:
        """A view of the block (width, 4 * width) through which one layer reads another.

        Args:
            target: The layer that reads. Layers count from 1, as in the `blocks` table.
            source: The layer that is read.

        Example:
            >>> import torch, dlstm
            >>> net = dlstm.build(dlstm.Architecture("skip", layers=3, width=8, lookahead=1), input_size=4)
            >>> net.block(target=3, source=1).shape
            torch.Size([8, 32])
        """
        for span in self.wiring.blocks:
            if (span.target + 1, span.source + 1) == (target, source):
                return self.weight[span.rows]
        problem = f"is not a filled block of {self.wiring.pattern}. Give (target, source), counting layers from 1."
        raise SpecError("block", (target, source), problem)

    def forward(self, x: Tensor, lengths: Lengths = None, state: State = None) -> Tensor:
        """The outputs (batch, time, output_size). The delay is already taken out: output t is the answer for input t.

        Outputs past a sequence's length are zero.

        Args:
            x: The inputs, (batch, time, input_size).
            lengths: Each sequence's length, (batch,). By default all have `time` steps.
            state: The initial (h, c), each (layers, batch, width) as nn.LSTM takes them. By default zeros.

        Example:
            >>> import torch, dlstm
            >>> net = dlstm.build(dlstm.Architecture("skip", layers=3, width=8, lookahead=1), input_size=4)
            >>> net(torch.randn(2, 5, 4), lengths=[5, 2]).shape
            torch.Size([2, 5, 8])
        """
        history = self.history(x, lengths, state)
        if self.taps.output == 1:
            return history
        return zero_past_lengths(side_by_side(history, self.taps.output), checked_lengths(lengths, x))

    def history(self, x: Tensor, lengths: Lengths = None, state: State = None) -> Tensor:
        """The states that the output taps read, each once: (batch, time + output_taps - 1, output_size / output_taps).

        Output t is entries t to t + output_taps - 1 side by side. So a convolution over the history is a linear
        read-out of the outputs, and needs no copy of the states for each tap.

        Args:
            x: The inputs, (batch, time, input_size).
            lengths: Each sequence's length, (batch,). By default all have `time` steps.
            state: The initial (h, c), each (layers, batch, width) as nn.LSTM takes them. By default zeros.

        Example:
            >>> import torch, dlstm
            >>> net = dlstm.build(dlstm.Architecture("tapped", width=8, lookahead=2), input_size=4)
            >>> x = torch.randn(2, 5, 4)
            >>> net(x).shape, net.history(x).shape
            (torch.Size([2, 5, 24]), torch.Size([2, 7, 8]))
        """
        check_input(x, self.input_size, self.weight)
        initial = stacked_state(state, x, self.wiring.layers, self.wiring.width)
        initial_h = None if initial is None else initial[0]
        run = partial(self._run, initial=initial)
        return output_history(run, self.wiring, self.taps, x, checked_lengths(lengths, x), initial_h)

    def states(self, x: Tensor, lengths: Lengths = None) -> Tensor:
        """Every layer's h just after each input, with no delay: (batch, time, layers, width).

        Args:
            x: The inputs, (batch, time, input_size).
            lengths: Each sequence's length, (batch,). By default all have `time` steps.

        Example:
            >>> import torch, dlstm
            >>> net = dlstm.build(dlstm.Architecture("skip", layers=3, width=8, lookahead=1), input_size=4)
            >>> net.states(torch.randn(2, 5, 4)).shape
            torch.Size([2, 5, 3, 8])
        """
        every_layer = replace(self.wiring, output_layers=tuple(range(self.wiring.layers)), delay=0)
        check_input(x, self.input_size, self.weight)
        states = self._run(every_layer, tapped_inputs(x, self.taps.input), checked_lengths(lengths, x), None)
        return states.unflatten(2, (every_layer.layers, every_layer.width))

    def _run(self, wiring: Wiring, x: Tensor, lengths: Tensor | None, initial: Tensor | None) -> Tensor:
        """Run `wiring` on checked arguments: (batch, time, wiring.input_size) -> (batch, time, wiring.output_size)."""
        weight = self.weight
        bias = self.bias
        gates = self.gate_weight
        shapes = (weight.shape, bias.shape, (0,) if gates is None else gates.shape)
        if shapes != self._shapes:
            raise SpecError("parameter shapes", shapes, f"were changed. This network needs {self._shapes}.")
        if x.numel() == 0:
            return x.new_zeros(*x.shape[:2], wiring.output_size)
        recurrence = recurrence_of(backend_for(wiring, weight, self._wanted_backend))
        return recurrence(wiring, x, lengths, initial, weight, bias, gates)

    def stream(self) -> Stream:
        """A new stream, which takes a batch of sequences one step at a time and answers `lookahead` steps later.

        Example:
            >>> import torch, dlstm
            >>> net = dlstm.build(dlstm.Architecture("skip", layers=3, width=8, lookahead=1), input_size=4)
            >>> stream = net.stream()
            >>> stream.step(torch.randn(2, 4)) is None
            True
            >>> stream.step(torch.randn(2, 4)).shape  # the answer for the first input
            torch.Size([2, 8])
            >>> len(stream.finish())
            1
        """
        return Stream(self.wiring, self.taps, partial(cell, self.wiring, self.weight, self.bias, self.gate_weight))

    def extra_repr(self) -> str:
        """The sizes, the pattern, the delay and any taps, as `print(net)` shows them."""
        wiring = self.wiring
        parts = [f"{self.input_size} -> {wiring.layers}x{wiring.width}", wiring.pattern, f"delay={wiring.delay}"]
        parts += [f"{line}_taps={taps}" for line, taps in self.taps._asdict().items() if taps > 1]
        return ", ".join(parts)


def _adopt_stored_hold(net: DelayedLSTM, _: Any) -> None:
    """After loading weights, run with the hold that was saved with them."""
    net.wiring = replace(net.wiring, hold=tuple(max(steps, 0) for steps in net.hold.tolist()))

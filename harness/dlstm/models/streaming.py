"""A d-LSTM that is fed one step at a time."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from dlstm.spec.pattern import hops, links
from dlstm.spec.wiring import INPUT, Taps, Wiring
from dlstm.support.errors import DlstmError, SpecError

# From a layer's number, the x and h that it reads, and its c, to its next h and c.
Cell = Callable[[int, Mapping[int, Tensor], Tensor], tuple[Tensor, Tensor]]


class Stream:
    """Gives each answer `lookahead` inputs after its own, equal to the batch result. Get one from `net.stream()`.

    An input needs k steps to reach a layer that is k hops from it, so that layer can run k steps ahead of the inputs.
    Every layer then takes one step for each input, as in a stacked LSTM, and the delay spent on depth costs no wait.

    Example:
        >>> import torch
        >>> stream = dlstm.build(dlstm.Architecture("unconstrained", width=8, delay=1), input_size=3).stream()
        >>> stream.step(torch.zeros(1, 3)) is None
        True
        >>> stream.step(torch.zeros(1, 3)).shape, len(stream.finish())
        (torch.Size([1, 8]), 1)
    """

    def __init__(self, wiring: Wiring, taps: Taps, cell: Cell) -> None:
        self._wiring, self._taps, self._cell = wiring, taps, cell
        self._input_size = wiring.input_size // taps.input
        self._steps_ahead = hops(wiring.input_layers, links(wiring.pattern))  # for each layer
        self._nearest_first = sorted(range(wiring.layers), key=lambda layer: self._steps_ahead[layer])
        self.lookahead = wiring.delay - wiring.depth
        self._inputs_taken = 0
        self._has_finished = False
        self._h: dict[int, dict[int, Tensor]] = {}  # by the step that reads it, and then by layer
        self._c: list[Tensor] = []
        self._zero_input = torch.empty(0)
        self._input_line = torch.empty(0)  # (batch, taps * features), oldest first
        self._output_line = torch.empty(0)

    @torch.no_grad()
    def step(self, x: Tensor) -> Tensor | None:
        """Take the next input, (batch, input_size). Returns the oldest answer not yet given, or at first None."""
        wiring, now = self._wiring, self._inputs_taken
        if self._has_finished:
            raise DlstmError("This stream has finished. Start another with net.stream().")
        if x.dim() != 2 or x.shape[1] != self._input_size or (now > 0 and len(x) != len(self._zero_input)):
            raise SpecError("x.shape", tuple(x.shape), f"use (batch, {self._input_size}), with one batch throughout.")
        if now == 0:
            self._start(x)
        self._input_line = _shifted(self._input_line, x)
        self._h[now][INPUT] = self._input_line
        for layer in self._nearest_first:
            self._advance(layer, now + self._steps_ahead[layer])
        del self._h[now]
        self._inputs_taken += 1
        self._tap_output_layers(now + wiring.depth)
        if now < self.lookahead:
            return None
        # The caller may write to its answer, and the line is read again.
        return self._output_line if self._taps.output == 1 else self._output_line.clone()

    def finish(self) -> list[Tensor]:
        """The answers still owed at the end of the sequence."""
        answers = []
        if self._inputs_taken and not self._has_finished:
            answers = [self.step(self._zero_input) for _ in range(self.lookahead)]
        self._has_finished = True
        return [answer for answer in answers if answer is not None]

    def _start(self, x: Tensor) -> None:
        """Take the steps that each layer can take before the first input."""
        self._zero_input = torch.zeros_like(x)
        self._input_line = x.new_zeros(len(x), self._wiring.input_size)
        self._output_line = x.new_zeros(len(x), self._taps.output * self._wiring.output_size)
        self._c = [x.new_zeros(len(x), self._wiring.width) for _ in range(self._wiring.layers)]
        self._h[0] = dict(enumerate(self._c))
        for step in range(max(self._steps_ahead)):
            for layer, steps_ahead in enumerate(self._steps_ahead):
                if step < steps_ahead:
                    self._advance(layer, step)
        for step in range(self._wiring.depth):
            self._tap_output_layers(step)

    def _tap_output_layers(self, step: int) -> None:
        """Put the output layers' h after `step` into the output line."""
        h = torch.cat([self._h[step + 1][layer] for layer in self._wiring.output_layers], dim=1)
        self._output_line = _shifted(self._output_line, h)

    def _advance(self, layer: int, step: int) -> None:
        h = self._h[step][layer]
        if step >= self._wiring.hold[layer]:
            h, self._c[layer] = self._cell(layer, self._h[step], self._c[layer])
        self._h.setdefault(step + 1, {})[layer] = h


def _shifted(line: Tensor, newest: Tensor) -> Tensor:
    """A delay line (batch, taps * features) with its oldest tap dropped and `newest` (batch, features) added."""
    features = newest.shape[1]
    if line.shape[1] == features:
        return newest
    return torch.cat([line[:, features:], newest], dim=1)

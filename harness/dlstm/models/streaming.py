"""A d-LSTM fed one step at a time."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from dlstm.spec.pattern import hops, links
from dlstm.spec.wiring import INPUT, Wiring
from dlstm.support.errors import DlstmError, SpecError

Cell = Callable[[int, Mapping[int, Tensor], Tensor], tuple[Tensor, Tensor]]


class Stream:
    """Gives each answer `lookahead` inputs after its own, equal to the batch result.

    An input takes a layer's distance in hops to reach it, so each layer runs that many steps ahead of the inputs.
    Every layer then takes one step for each input, as in a stacked LSTM.
    """

    def __init__(self, wiring: Wiring, cell: Cell) -> None:
        self._wiring, self._cell = wiring, cell
        self._lead = hops(wiring.input_layers, links(wiring.pattern))
        self._depth = min(self._lead[layer] for layer in wiring.output_layers)
        self.lookahead = wiring.delay - self._depth
        self._inputs, self._ended = 0, False
        self._h: dict[int, dict[int, Tensor]] = {}  # by the step that it comes before, then by layer
        self._c: list[Tensor] = []
        self._zeros = torch.empty(0)

    @torch.no_grad()
    def step(self, x: Tensor) -> Tensor | None:
        """Take (batch, input_size). Returns the oldest answer not yet given, or None for the first `lookahead`."""
        wiring, now = self._wiring, self._inputs
        if self._ended:
            raise DlstmError("This stream has finished. Start another with net.stream().")
        if x.dim() != 2 or x.shape[1] != wiring.input_size or (now and len(x) != len(self._zeros)):
            raise SpecError("x.shape", tuple(x.shape), f"use (batch, {wiring.input_size}), with one batch throughout.")
        if not now:
            self._start(x)
        self._h[now][INPUT] = x
        for layer in sorted(range(wiring.layers), key=self._lead.__getitem__):
            self._advance(layer, now + self._lead[layer])
        del self._h[now]
        self._inputs += 1
        if now < self.lookahead:
            return None
        return torch.cat([self._h[now + self._depth + 1][layer] for layer in wiring.output_layers], dim=1)

    def finish(self) -> list[Tensor]:
        """The answers still owed at the end of the sequence."""
        answers = [self.step(self._zeros) for _ in range(self.lookahead)] if self._inputs else []
        self._ended = True
        return [answer for answer in answers if answer is not None]

    def _start(self, x: Tensor) -> None:
        self._zeros, self._c = torch.zeros_like(x), [x.new_zeros(len(x), self._wiring.width)] * self._wiring.layers
        self._h[0] = dict(enumerate(self._c))
        for step in range(max(self._lead)):
            for layer in (layer for layer, lead in enumerate(self._lead) if step < lead):
                self._advance(layer, step)

    def _advance(self, layer: int, step: int) -> None:
        h = self._h[step][layer]
        if step >= self._wiring.hold[layer]:
            h, self._c[layer] = self._cell(layer, self._h[step], self._c[layer])
        self._h.setdefault(step + 1, {})[layer] = h

"""A d-LSTM fed one step at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from dlstm.spec.errors import DlstmError, SpecError
from dlstm.spec.wiring import Wiring

States = tuple[list[Tensor], list[Tensor]]


class Stream:
    """Gives each answer `lookahead` inputs after its own, equal to the batch result.

    The rest of the delay is spent crossing the layers, where no new input can catch up with it. So those steps are
    run ahead on zeros, and thrown away.
    """

    def __init__(self, wiring: Wiring, advance: Callable[[int, Tensor, list[Tensor], list[Tensor]], States]) -> None:
        self._wiring, self._advance = wiring, advance
        self._depth = min(wiring.drain[layer] for layer in wiring.input_layers)
        self.lookahead = wiring.delay - self._depth
        self._steps, self._ended = 0, False
        self._state: States = [], []
        self._zeros = torch.empty(0)

    @torch.no_grad()
    def step(self, x: Tensor) -> Tensor | None:
        """Take (batch, input_size). Returns the oldest answer not yet given, or None for the first `lookahead`."""
        wiring = self._wiring
        if self._ended:
            raise DlstmError("This stream has finished. Start another with net.stream().")
        if x.dim() != 2 or x.shape[1] != wiring.input_size or (self._steps and len(x) != len(self._zeros)):
            raise SpecError("x.shape", tuple(x.shape), f"use (batch, {wiring.input_size}), with one batch throughout.")
        if not self._steps:
            self._zeros = torch.zeros_like(x)
            self._state = ([x.new_zeros(len(x), wiring.width)] * wiring.layers,) * 2
        h, c = self._state = self._advance(self._steps, x, *self._state)
        self._steps += 1
        if self._steps <= self.lookahead:
            return None
        for ahead in range(self._steps, self._steps + self._depth):
            h, c = self._advance(ahead, self._zeros, h, c)
        return torch.cat([h[layer] for layer in wiring.output_layers], dim=1)

    def finish(self) -> list[Tensor]:
        """The answers still owed at the end of the sequence."""
        answers = [self.step(self._zeros) for _ in range(self.lookahead)] if self._steps else []
        self._ended = True
        return [answer for answer in answers if answer is not None]

"""The Bi-LSTM baseline, on the same back ends as the d-LSTMs."""

from collections.abc import Sequence
from typing import NoReturn

import torch
from torch import Tensor, nn

from dlstm.models.arguments import Lengths, State, stacked_state
from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.wiring import Wiring
from dlstm.support.errors import DlstmError


class BidirectionalLSTM(nn.Module):
    """`directions` holds one plain LSTM for each layer and direction, in the order of nn.LSTM's state."""

    def __init__(self, wirings: Sequence[Wiring], backend: str | None = None) -> None:
        super().__init__()
        self.directions = nn.ModuleList(DelayedLSTM(wiring, backend) for wiring in wirings)
        self.input_size, self.output_size = wirings[0].input_size, 2 * wirings[0].width

    @property
    def backend(self) -> str:
        return str(self.directions[0].backend)

    def stream(self) -> NoReturn:
        raise DlstmError("A Bi-LSTM needs a sequence's end before its first answer. Use a d-LSTM to stream.")

    def forward(self, x: Tensor, lengths: Lengths = None, state: State = None) -> Tensor:
        """(batch, time, input_size) -> (batch, time, 2 * width): the forward units, then the backward ones."""
        initial = stacked_state(state, x, len(self.directions), self.output_size // 2)
        halves = []
        for index, direction in enumerate(self.directions):
            halves.append(direction(x, lengths, None if initial is None else initial[:, index, None].unbind()))
            if len(halves) == 2:
                x, halves = torch.cat(halves, dim=2), []
        return x

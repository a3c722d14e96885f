"""The Bi-LSTM baseline, on the same back ends as the d-LSTMs."""

from collections.abc import Sequence
from typing import NoReturn

import torch
from torch import Tensor, nn

from dlstm.models.arguments import Lengths, State, check_input, stacked_state
from dlstm.models.delayed import DelayedLSTM
from dlstm.models.taps import tapped_inputs
from dlstm.spec.wiring import Wiring
from dlstm.support.errors import DlstmError


class BidirectionalLSTM(nn.Module):
    """A stacked Bi-LSTM. `dlstm.build` makes one for the family `bidirectional`.

    Attributes:
        directions: One plain LSTM for each layer and direction, in the order of nn.LSTM's state.
        input_taps: How many of the latest inputs the first layer reads at each position, in both directions.
        input_size: The features of each input.
        output_size: The features of each output, which are 2 * width.
    """

    def __init__(self, wirings: Sequence[Wiring], backend: str | None = None, input_taps: int = 1) -> None:
        super().__init__()
        self.directions = nn.ModuleList(DelayedLSTM(wiring, backend) for wiring in wirings)
        self.input_taps = input_taps
        self.input_size = wirings[0].input_size // input_taps
        self.output_size = 2 * wirings[0].width

    @property
    def backend(self) -> str:
        """The name of the back end that the first layer runs on."""
        return str(self.directions[0].backend)

    def stream(self) -> NoReturn:
        """Raise DlstmError, because a Bi-LSTM cannot stream."""
        raise DlstmError("A Bi-LSTM needs a sequence's end before its first answer. Use a d-LSTM to stream.")

    def forward(self, x: Tensor, lengths: Lengths = None, state: State = None) -> Tensor:
        """The outputs (batch, time, 2 * width): the forward units, then the backward ones. Zero past `lengths`.

        Args:
            x: The inputs, (batch, time, input_size).
            lengths: Each sequence's length, (batch,). By default all have `time` steps.
            state: The initial (h, c), each (2 * layers, batch, width) as nn.LSTM takes them. By default zeros.

        Example:
            >>> import torch, dlstm
            >>> net = dlstm.build(dlstm.Architecture("bidirectional", width=8), input_size=3)
            >>> net(torch.randn(2, 5, 3), lengths=[5, 2]).shape
            torch.Size([2, 5, 16])
        """
        check_input(x, self.input_size, next(self.parameters()))
        x = tapped_inputs(x, self.input_taps)
        initial = stacked_state(state, x, len(self.directions), self.output_size // 2)
        halves = []
        for index, direction in enumerate(self.directions):
            own_state = None if initial is None else initial[:, index, None].unbind()
            halves.append(direction(x, lengths, own_state))
            if len(halves) == 2:  # both directions of a layer, which the next layer reads
                x = torch.cat(halves, dim=2)
                halves = []
        return x

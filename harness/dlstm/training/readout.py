"""The linear read-out of a network's output taps, computed without a copy of the states for each tap."""

from torch import Tensor, nn
from torch.nn.functional import conv1d


class Readout(nn.Linear):
    """A linear layer on `taps` states side by side, oldest first."""

    def __init__(self, state_size: int, taps: int, outputs: int) -> None:
        super().__init__(taps * state_size, outputs)
        self.taps = taps

    def of_history(self, history: Tensor, positions: Tensor | None) -> Tensor:
        """The outputs (outputs, batch * time), or only those at `positions` of the second axis."""
        if self.taps == 1:
            features = history.flatten(0, 1)
            if positions is not None:
                features = features.index_select(0, positions)
            return self.bias[:, None].addmm(self.weight, features.T)
        kernel = self.weight.unflatten(1, (self.taps, -1)).transpose(1, 2)
        outputs = conv1d(history.transpose(1, 2), kernel, self.bias).transpose(0, 1).flatten(1)
        return outputs if positions is None else outputs.index_select(1, positions)

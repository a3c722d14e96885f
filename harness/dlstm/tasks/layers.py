"""Small encoders that several tasks share."""

import torch
from torch import Tensor, nn


def one_hot(symbols: Tensor, count: int) -> Tensor:
    """The symbols as one-hot vectors of `count` values. A negative symbol gives all zeros."""
    return (symbols[..., None] == torch.arange(count, device=symbols.device)).float()


class Unchanged(nn.Module):
    """The encoder of a task whose inputs already are features."""

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        """The inputs as floats of shape (batch, time, features)."""
        return inputs.float().reshape(*inputs.shape[:2], -1)


class Lookup(nn.Embedding):
    """An embedding that uses `index_select`, whose gradient is faster on a CPU and needs no sort on a GPU."""

    def forward(self, inputs: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The row of the weights for each index."""
        return self.weight.index_select(0, inputs.flatten().long()).unflatten(0, inputs.shape)

"""Small encoders that several tasks share."""

import torch
from torch import Tensor, nn


def one_hot(symbols: Tensor, count: int) -> Tensor:
    """A negative symbol gives all zeros."""
    return (symbols[..., None] == torch.arange(count, device=symbols.device)).float()


class Unchanged(nn.Module):
    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        return inputs.float().reshape(*inputs.shape[:2], -1)


class Lookup(nn.Embedding):
    """nn.Embedding by `index_select`, whose gradient is faster on a CPU and needs no sort on a GPU."""

    def forward(self, inputs: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.weight.index_select(0, inputs.flatten().long()).unflatten(0, inputs.shape)

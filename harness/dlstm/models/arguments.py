"""Checks on a network's arguments. The kernels trust every shape and length that gets past them."""

from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from dlstm.support.errors import SpecError

Lengths: TypeAlias = Tensor | Sequence[int] | None
State: TypeAlias = tuple[Tensor, Tensor] | None


def check_input(x: Tensor, input_size: int, weight: Tensor) -> None:
    """Refuse an `x` that is not (batch, time, input_size), with the type and the device of `weight`."""
    if x.dim() != 3 or x.shape[2] != input_size:
        raise SpecError("x.shape", tuple(x.shape), f"use (batch, time, {input_size}).")
    _check_kind("x", x, weight)


def checked_lengths(lengths: Lengths, x: Tensor) -> Tensor | None:
    """`lengths` as int64 (batch,) on the device of `x`, or None. Refuses lengths that do not fit `x`."""
    if lengths is None:
        return None
    lengths = torch.as_tensor(lengths)
    batch, time, _ = x.shape
    if lengths.shape != (batch,) or (batch and lengths.is_floating_point()):
        raise SpecError("lengths", lengths.tolist(), f"give one whole number for each of the {batch} sequences.")
    if batch and lengths.is_cpu:  # reading them from a GPU would wait for it; its back ends clamp them
        shortest, longest = map(int, lengths.aminmax())
        if shortest < 0 or longest > time:
            raise SpecError("lengths", lengths.tolist(), f"use lengths from 0 to the {time} steps of x.")
    return lengths.to(x.device, torch.int64)


def stacked_state(state: State, x: Tensor, layers: int, width: int) -> Tensor | None:
    """(h0, c0) as one tensor (2, layers, batch, width), or None. Refuses a state that does not fit `x`."""
    if state is None:
        return None
    shapes = [tuple(part.shape) for part in state]
    wanted = (layers, len(x), width)
    if shapes != [wanted, wanted]:
        raise SpecError("state shapes", shapes, f"give (h0, c0), each shaped {wanted} as nn.LSTM takes them.")
    for part in state:
        _check_kind("state", part, x)
    return torch.stack(tuple(state))


def _check_kind(field: str, tensor: Tensor, like: Tensor) -> None:
    """Refuse a tensor whose type or device is not that of `like`."""
    if tensor.dtype != like.dtype or tensor.device != like.device:
        problem = f"the network is {like.dtype} on {like.device}. Move one of them with .to()."
        raise SpecError(field, f"{tensor.dtype} on {tensor.device}", problem)

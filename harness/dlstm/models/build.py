"""From a description to a module."""

from typing import TypeAlias

from dlstm.models.backends import BACKENDS
from dlstm.models.bidirectional import BidirectionalLSTM
from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.architecture import MAX_WIDTH, Architecture
from dlstm.spec.fields import choice, whole

Network: TypeAlias = DelayedLSTM | BidirectionalLSTM


def build(architecture: Architecture, input_size: int, backend: str | None = None) -> Network:
    """A new network with random weights, as a `torch.nn.Module` without an encoder or a read-out.

    Args:
        architecture: What to build.
        input_size: The features of each input.
        backend: `numba`, `triton`, `cudnn`, `onednn` or `reference`. By default, the fastest one for the network's
            device and type at the time of each call.

    Example:
        >>> import torch, dlstm
        >>> net = dlstm.build(dlstm.Architecture("skip", layers=3, width=16, lookahead=2), input_size=4)
        >>> net(torch.randn(8, 20, 4)).shape
        torch.Size([8, 20, 16])
    """
    wirings = architecture.wirings(whole(1, MAX_WIDTH)("input_size", input_size))
    if backend is not None:
        backend = choice(*BACKENDS)("backend", backend)
    if architecture.family == "bidirectional":
        return BidirectionalLSTM(wirings, backend, architecture.input_taps)
    return DelayedLSTM(wirings[0], backend, architecture.taps)

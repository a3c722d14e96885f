"""From a description to a module."""

from typing import TypeAlias

from dlstm.models.backends import BACKENDS
from dlstm.models.bidirectional import BidirectionalLSTM
from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.architecture import MAX_WIDTH, Architecture
from dlstm.spec.fields import choice, whole

Network: TypeAlias = DelayedLSTM | BidirectionalLSTM


def build(architecture: Architecture, input_size: int, backend: str | None = None) -> Network:
    """A new network with random weights. It runs on the fastest back end for its device, unless one is named."""
    wirings = architecture.wirings(whole(1, MAX_WIDTH)("input_size", input_size))
    if backend is not None:
        backend = choice(*BACKENDS)("backend", backend)
    if architecture.family == "bidirectional":
        return BidirectionalLSTM(wirings, backend)
    return DelayedLSTM(wirings[0], backend)

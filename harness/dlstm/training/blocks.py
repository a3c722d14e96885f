"""A network's blocks during and after training."""

import torch
from torch import Tensor

from dlstm.models.build import Network
from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.pattern import is_extra, offset
from dlstm.spec.wiring import Span
from dlstm.training.records import Block


def extra_block_norms(network: Network) -> Tensor | float:
    """The sum of the extra blocks' Frobenius norms. Unlike their squares, it drives a whole block to zero."""
    if not isinstance(network, DelayedLSTM):
        return 0.0
    rows = [span.rows for span in network.wiring.blocks if is_extra(span.target, span.source)]
    return torch.stack([network.weight[each] for each in rows]).norm(dim=(1, 2)).sum() if rows else 0.0


def filled_blocks(network: Network) -> list[tuple[Span, Tensor]]:
    """Each non-empty block with a view of its weights. A Bi-LSTM has none."""
    if not isinstance(network, DelayedLSTM):
        return []
    return [(span, network.weight.detach()[span.rows]) for span in network.wiring.blocks]


def describe_block(span: Span, weights: Tensor, ablation: float | None) -> Block:
    place = span.source + 1, span.target + 1, offset(span.target, span.source)
    rms = float(weights.double().square().mean().sqrt())
    return Block(*place, is_extra(span.target, span.source), span.gate is not None, rms, ablation)

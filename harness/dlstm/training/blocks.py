"""A network's blocks during and after training: their penalty, their size, and what is lost without each."""

from collections.abc import Callable

import torch
from torch import Tensor

from dlstm.models.build import Network
from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.pattern import is_extra, offset
from dlstm.training.records import Block


def extra_block_norms(network: Network) -> Tensor | float:
    """The sum of the extra blocks' Frobenius norms. Unlike their squares, it drives a whole block to zero."""
    if not isinstance(network, DelayedLSTM):
        return 0.0
    rows = [span.rows for span in network.wiring.blocks if is_extra(span.target, span.source)]
    return torch.stack([network.weight[each] for each in rows]).norm(dim=(1, 2)).sum() if rows else 0.0


@torch.no_grad()
def measure_blocks(network: Network, loss_rise: Callable[[], float] | None) -> list[Block]:
    """`loss_rise`, if given, is called with each block zeroed in turn."""
    if not isinstance(network, DelayedLSTM):
        return []
    blocks = []
    for span in network.wiring.blocks:
        block, ablation = network.weight[span.rows], None
        if loss_rise:
            kept = block.clone()
            block.zero_()
            ablation = loss_rise()
            block.copy_(kept)
        place = span.source + 1, span.target + 1, offset(span.target, span.source)
        rms = float(block.double().square().mean().sqrt())
        blocks.append(Block(*place, is_extra(span.target, span.source), span.gate is not None, rms, ablation))
    return blocks

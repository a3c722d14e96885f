"""A network's blocks during and after training."""

import torch
from torch import Tensor

from dlstm.models.build import Network
from dlstm.models.delayed import DelayedLSTM
from dlstm.models.reference import opening
from dlstm.spec.pattern import is_extra, offset
from dlstm.spec.records import Block, Growth
from dlstm.spec.wiring import INPUT, Span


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


def pin_extra_blocks(network: Network) -> Tensor:
    """Set the extra blocks to zero, where they stay until the returned mask on their gradient is filled with ones."""
    if not isinstance(network, DelayedLSTM):
        return torch.empty(0)
    mask = network.weight.new_ones(len(network.weight), 1)
    for span, block in filled_blocks(network):
        if is_extra(span.target, span.source):
            block.zero_()
            mask[span.rows] = 0
    network.weight.register_hook(mask.mul)
    return mask


def block_sizes(network: Network, epoch: int) -> list[Growth]:
    if not (blocks := filled_blocks(network)):
        return []
    sizes = torch.stack([block for _, block in blocks]).double().square().mean(dim=(1, 2)).sqrt().tolist()
    return [Growth(epoch, span.source + 1, span.target + 1, rms) for (span, _), rms in zip(blocks, sizes, strict=True)]


def describe_block(span: Span, weights: Tensor, ablation: float | None, mean_opening: float | None) -> Block:
    by_gate = weights.double().unflatten(1, (4, -1)).square().mean(dim=(0, 2))
    rms, (input_gate, forget_gate, cell, output_gate) = float(by_gate.mean().sqrt()), by_gate.sqrt().tolist()
    place = span.source + 1, span.target + 1, offset(span.target, span.source)
    kind = is_extra(span.target, span.source), span.gate is not None
    return Block(*place, *kind, rms, ablation, input_gate, forget_gate, cell, output_gate, mean_opening)


@torch.no_grad()
def mean_openings(network: DelayedLSTM, x: Tensor, lengths: Tensor | None) -> dict[int, float]:
    """By its first row of the weight: how far each gated block is open, over the steps at which x is read."""
    if network.gate_weight is None:
        return {}
    after = network.states(x, lengths)
    seen = {INPUT: x, **dict(enumerate(torch.cat([torch.zeros_like(after[:, :1]), after[:, :-1]], 1).unbind(2)))}
    steps = torch.arange(x.shape[1], device=x.device).expand(x.shape[:2])
    inside = steps < (x.shape[1] if lengths is None else lengths[:, None])
    return {
        span.rows.start: float(
            opening(span, seen, network.gate_weight)[inside & (steps >= network.wiring.hold[span.target])].mean()
        )
        for span in network.wiring.blocks
        if span.gate
    }

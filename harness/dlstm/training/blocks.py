"""A network's blocks during and after training.

A *block* holds the weights from one layer to another. An *extra* block is one that a plain stack of layers lacks.
"""

import torch
from torch import Tensor

from dlstm.models.build import Network
from dlstm.models.delayed import DelayedLSTM
from dlstm.models.reference import opening
from dlstm.models.taps import tapped_inputs
from dlstm.spec.pattern import is_extra, offset
from dlstm.spec.records import Block, Growth
from dlstm.spec.wiring import INPUT, Span


def extra_block_norms(network: Network) -> Tensor | float:
    """The sum of the extra blocks' Frobenius norms. Unlike a sum of squares, it drives a whole block to zero."""
    if not isinstance(network, DelayedLSTM):
        return 0.0
    extra = [network.weight[span.rows] for span in network.wiring.blocks if is_extra(span.target, span.source)]
    if not extra:
        return 0.0
    return torch.stack(extra).norm(dim=(1, 2)).sum()


def nonempty_blocks(network: Network) -> list[tuple[Span, Tensor]]:
    """Each filled or gated block, with a view of its weights. A Bi-LSTM has none."""
    if not isinstance(network, DelayedLSTM):
        return []
    return [(span, network.weight.detach()[span.rows]) for span in network.wiring.blocks]


def pin_extra_blocks(network: Network) -> Tensor:
    """Set the extra blocks to zero, and return a mask on the gradient that keeps them so. Ones in it free them."""
    if not isinstance(network, DelayedLSTM):
        return torch.empty(0)
    mask = network.weight.new_ones(len(network.weight), 1)
    for span, block in nonempty_blocks(network):
        if is_extra(span.target, span.source):
            block.zero_()
            mask[span.rows] = 0
    network.weight.register_hook(mask.mul)
    return mask


def block_sizes(network: Network, epoch: int) -> list[Growth]:
    """The root mean square of each block's weights, as this epoch's rows of the `growth` table."""
    blocks = nonempty_blocks(network)
    if not blocks:
        return []
    sizes = torch.stack([block for _, block in blocks]).double().square().mean(dim=(1, 2)).sqrt().tolist()
    return [Growth(epoch, span.source + 1, span.target + 1, rms) for (span, _), rms in zip(blocks, sizes, strict=True)]


def describe_block(span: Span, weights: Tensor, ablation: float | None, mean_opening: float | None) -> Block:
    """A block's row of the `blocks` table."""
    mean_square_by_gate = weights.double().unflatten(1, (4, -1)).square().mean(dim=(0, 2))
    rms_input, rms_forget, rms_cell, rms_output = mean_square_by_gate.sqrt().tolist()
    return Block(
        source=span.source + 1,
        target=span.target + 1,
        offset=offset(span.target, span.source),
        extra=is_extra(span.target, span.source),
        gated=span.gate is not None,
        rms=float(mean_square_by_gate.mean().sqrt()),
        ablation=ablation,
        rms_input=rms_input,
        rms_forget=rms_forget,
        rms_cell=rms_cell,
        rms_output=rms_output,
        opening=mean_opening,
    )


@torch.no_grad()
def mean_openings(network: DelayedLSTM, x: Tensor, lengths: Tensor | None) -> dict[int, float]:
    """The mean value of each gated block's gate while x is read, keyed by the block's first row in the weight."""
    if network.gate_weight is None:
        return {}
    states = network.states(x, lengths)  # (batch, time, layers, width)
    previous_states = torch.cat([torch.zeros_like(states[:, :1]), states[:, :-1]], dim=1)
    sources = {INPUT: tapped_inputs(x, network.taps.input), **dict(enumerate(previous_states.unbind(2)))}
    steps = torch.arange(x.shape[1], device=x.device).expand(x.shape[:2])
    is_within_sequence = steps < (x.shape[1] if lengths is None else lengths[:, None])
    means = {}
    for span in network.wiring.blocks:
        if span.gate is not None:
            is_active = is_within_sequence & (steps >= network.wiring.hold[span.target])
            means[span.rows.start] = float(opening(span, sources, network.gate_weight)[is_active].mean())
    return means

"""The backward recurrence in Triton. It yields the gradients of the drives; those of the weights follow from them.

Going back from step s to the state before it takes two phases. The one through the blocks needs all of that step's
gradient of z. The one through the cell needs only its own tile of the first, unless there are gates, whose gradient
is a sum over tiles.
"""

import triton
import triton.language as tl

from dlstm.kernels.cuda.tiles import TILE, coordinates, filled_count, place_of, product, tanh, tile_count


@triton.jit(do_not_specialize=["steps", "batch", "layers", "slots", "first_phase", "end_phase"])
def backward(
    blocks: tl.tensor,
    gate_weights: tl.tensor,
    readers: tl.tensor,  # (layers, layers)
    hold: tl.tensor,
    hs: tl.tensor,
    cs: tl.tensor,
    gates: tl.tensor,
    openings: tl.tensor,
    d_hs: tl.tensor,  # like hs; it arrives with the outputs' gradient, and is completed in place
    d_c: tl.tensor,  # (batch, layers, width), from zero
    d_drive: tl.tensor,  # (steps, batch, layers, 4 * width)
    d_logits: tl.tensor,  # (steps, batch, layers, slots, groups of a layer), from zero: to be summed over the groups
    steps: tl.tensor,
    batch: tl.tensor,
    layers: tl.tensor,
    slots: tl.tensor,
    width: tl.tensor,
    first_phase: tl.tensor,
    end_phase: tl.tensor,
    GROUPS: tl.constexpr,
    DEPTH: tl.constexpr,
    GATED: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Fill `d_drive`, `d_logits`, `d_hs` and `d_c`. The arrays before `d_hs` are as `forward` took and left them.

    Phases count from 1 to 2 * steps + 1. The odd ones go back through the cells, and the even ones through the blocks.
    """
    for phase in range(first_phase, end_phase):
        step = steps - phase // 2
        for tile in range(tl.program_id(1), tile_count(layers, width, GROUPS), tl.num_programs(1)):
            layer, row, unit, has_layer, has_row = coordinates(tile, batch, layers, width, GROUPS)
            place = place_of(step, row, layer, batch, layers)
            has_unit = has_row & (unit < width)
            at = place * width + unit
            holds = tl.load(hold + layer, has_layer, other=0)
            d_h = tl.load(d_hs + at, has_unit, other=0)
            if phase % 2 == 0:
                later = place_of(step + 1, row, layer, batch, layers) * width + unit
                d_h += tl.load(d_hs + later, has_unit & (step < holds), other=0)
                for reader in range(filled_count(readers, layers, layer, has_layer)):
                    block = tl.load(readers + layer * layers + reader, has_layer, other=-1)
                    target = place - layer + tl.maximum(block, 0) // slots
                    d_z = d_drive + target * 4 * width
                    d_read = _through_block(blocks, block, d_z, has_row, unit, width, DEPTH, PRECISION)
                    if GATED:
                        gate = target * slots + tl.maximum(block, 0) % slots
                        known = has_row & (block >= 0)
                        opening = tl.load(openings + gate, known, other=0)
                        d_opening = tl.sum(d_read * tl.load(hs + at, has_unit, other=0), 2, keep_dims=True)
                        partial = gate * tl.cdiv(width, TILE) + tl.min(unit, 2, keep_dims=True) // TILE
                        tl.store(d_logits + partial, d_opening * opening * (1 - opening), known)
                        d_read *= opening
                    d_h += d_read
            else:
                if GATED and step < steps:
                    d_h += _through_gates(d_logits, gate_weights + width, place, layer, unit, has_row, slots, width)
                    above = has_row & (layer + 1 < layers)
                    d_h += _through_gates(d_logits, gate_weights, place + 1, layer + 1, unit, above, slots, width)
                if step > 0:
                    earlier = place_of(step - 1, row, layer, batch, layers)
                    carried = d_c + place_of(0, row, layer, batch, layers) * width + unit
                    _through_cell(d_h, carried, d_drive, gates, cs, earlier, at, unit, has_unit, step > holds, width)
            tl.debug_barrier()  # in place: no warp may still have to read the old value
            tl.store(d_hs + at, d_h, has_unit)
        tl.debug_barrier()


@triton.jit
def _through_block(
    blocks: tl.tensor,
    block: tl.tensor,
    d_z: tl.tensor,
    has_row: tl.tensor,
    unit: tl.tensor,
    width: tl.tensor,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    """The gradient (groups, rows, units) of the h that a block read: its target's `d_z` times its transpose."""
    total = tl.zeros((unit.shape[0], TILE, TILE), tl.float32)
    for k in range(0, 4 * width, DEPTH):
        across = k + tl.arange(0, DEPTH)[None, None, :]
        down = k + tl.arange(0, DEPTH)[None, :, None]
        left = tl.load(d_z + across, has_row & (block >= 0) & (across < 4 * width), other=0)
        weights = blocks + (block.to(tl.int64) * width + unit) * 4 * width + down
        right = tl.load(weights, (block >= 0) & (unit < width) & (down < 4 * width), other=0)
        total = product(left, right, total, PRECISION)
    return total


@triton.jit
def _through_gates(
    d_logits: tl.tensor,
    weights: tl.tensor,
    place: tl.tensor,
    layer: tl.tensor,
    unit: tl.tensor,
    has_row: tl.tensor,
    slots: tl.tensor,
    width: tl.tensor,
) -> tl.tensor:
    """The gradient (groups, rows, units) that the gates of `layer` send to the units that `weights` apply to."""
    groups = tl.cdiv(width, TILE)
    total = tl.zeros((unit.shape[0], TILE, TILE), tl.float32)
    for slot in range(slots):
        weight = tl.load(weights + (layer * slots + slot) * 2 * width + unit, has_row & (unit < width), other=0)
        for first in range(0, groups, TILE):
            group = first + tl.arange(0, TILE)[None, None, :]
            partials = tl.load(d_logits + (place * slots + slot) * groups + group, has_row & (group < groups), other=0)
            total += tl.sum(partials, 2, keep_dims=True) * weight
    return total


@triton.jit
def _through_cell(
    d_h: tl.tensor,
    d_c: tl.tensor,
    d_drive: tl.tensor,
    gates: tl.tensor,
    cs: tl.tensor,
    earlier: tl.tensor,
    after: tl.tensor,
    unit: tl.tensor,
    has_unit: tl.tensor,
    moved: tl.tensor,
    width: tl.tensor,
) -> None:
    """Write the gradient of z into `d_drive`, from `d_h` (groups, rows, units) and `d_c`, and move `d_c` a step back.

    `earlier` is the place of the step, and `after` indexes the c that it made. Where `moved` is false the layer was
    held, and gets no gradient.
    """
    at = earlier * 4 * width + unit
    i = tl.load(gates + at, has_unit, other=0)
    f = tl.load(gates + at + width, has_unit, other=0)
    g = tl.load(gates + at + 2 * width, has_unit, other=0)
    o = tl.load(gates + at + 3 * width, has_unit, other=0)
    tanh_c = tanh(tl.load(cs + after, has_unit, other=0))
    c_before = tl.load(cs + earlier * width + unit, has_unit, other=0)
    through_o = tl.where(moved, d_h * o, 0)
    into_c = tl.where(moved, tl.load(d_c, has_unit, other=0) + through_o * (1 - tanh_c * tanh_c), 0)
    tl.store(d_drive + at, into_c * g * i * (1 - i), has_unit)
    tl.store(d_drive + at + width, into_c * c_before * f * (1 - f), has_unit)
    tl.store(d_drive + at + 2 * width, into_c * i * (1 - g * g), has_unit)
    tl.store(d_drive + at + 3 * width, through_o * tanh_c * (1 - o), has_unit)
    tl.debug_barrier()  # in place: no warp may still have to read the old value
    tl.store(d_c, into_c * f, has_unit & moved)

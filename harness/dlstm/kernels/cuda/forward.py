"""The forward recurrence in Triton."""

import triton
import triton.language as tl

from dlstm.kernels.cuda.tiles import TILE, coordinates, filled_count, place_of, product, tanh, tile_count


@triton.jit(do_not_specialize=["batch", "layers", "slots", "first_step", "end_step"])
def forward(
    drive: tl.tensor,  # (steps, batch, layers, 4 * width)
    gate_drive: tl.tensor,  # (steps, batch, layers, slots)
    blocks: tl.tensor,  # (layers, slots, width, 4 * width)
    gate_weights: tl.tensor,  # (layers, slots, 2, width)
    sources: tl.tensor,  # (layers, slots)
    hold: tl.tensor,  # (layers,)
    hs: tl.tensor,  # (steps + 1, batch, layers, width), the initial state first
    cs: tl.tensor,  # like hs
    gates: tl.tensor,  # like the drive: i, f, g, o
    openings: tl.tensor,  # like the gate drive
    batch: tl.tensor,
    layers: tl.tensor,
    slots: tl.tensor,
    width: tl.tensor,
    first_step: tl.tensor,
    end_step: tl.tensor,
    GROUPS: tl.constexpr,
    DEPTH: tl.constexpr,
    GATED: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Fill `hs`, `cs`, `gates` and `openings` for the steps from `first_step` up to `end_step`.

    A launch that is not persistent must run a single step. `DEPTH` is how much of a block one product takes.
    """
    for step in range(first_step, end_step):
        for tile in range(tl.program_id(1), tile_count(layers, width, GROUPS), tl.num_programs(1)):
            layer, row, unit, has_layer, has_row = coordinates(tile, batch, layers, width, GROUPS)
            place = place_of(step, row, layer, batch, layers)
            has_unit = has_row & (unit < width)
            at = place * 4 * width + unit
            i = tl.load(drive + at, has_unit, other=0)
            f = tl.load(drive + at + width, has_unit, other=0)
            g = tl.load(drive + at + 2 * width, has_unit, other=0)
            o = tl.load(drive + at + 3 * width, has_unit, other=0)

            for slot in range(filled_count(sources, slots, layer, has_layer)):
                block = layer * slots + slot
                source = tl.load(sources + block, has_layer, other=-1)
                if GATED:
                    logit = tl.load(gate_drive + place * slots + slot, has_row, other=0)
                    logit += _gate_sum(hs + place * width, gate_weights + block * 2 * width, layer, has_row, width)
                    opening = tl.sigmoid(logit)
                    tl.store(openings + place * slots + slot, opening, has_row & (tl.min(unit, 2, keep_dims=True) == 0))
                for k in range(0, width, DEPTH):
                    across = k + tl.arange(0, DEPTH)[None, None, :]
                    down = k + tl.arange(0, DEPTH)[None, :, None]
                    known = has_row & (source >= 0) & (across < width)
                    h = tl.load(hs + (place + source - layer) * width + across, known, other=0)
                    if GATED:
                        h *= opening
                    weights = blocks + (block.to(tl.int64) * width + down) * 4 * width + unit
                    filled = (source >= 0) & (down < width) & (unit < width)
                    i = product(h, tl.load(weights, filled, other=0), i, PRECISION)
                    f = product(h, tl.load(weights + width, filled, other=0), f, PRECISION)
                    g = product(h, tl.load(weights + 2 * width, filled, other=0), g, PRECISION)
                    o = product(h, tl.load(weights + 3 * width, filled, other=0), o, PRECISION)

            i, f, g, o = tl.sigmoid(i), tl.sigmoid(f), tanh(g), tl.sigmoid(o)
            tl.store(gates + at, i, has_unit)
            tl.store(gates + at + width, f, has_unit)
            tl.store(gates + at + 2 * width, g, has_unit)
            tl.store(gates + at + 3 * width, o, has_unit)
            before = place * width + unit
            after = place_of(step + 1, row, layer, batch, layers) * width + unit
            held = step < tl.load(hold + layer, has_layer, other=0)
            c = tl.load(cs + before, has_unit, other=0)
            c = tl.where(held, c, f * c + i * g)
            tl.store(cs + after, c, has_unit)
            tl.store(hs + after, tl.where(held, tl.load(hs + before, has_unit & held, other=0), o * tanh(c)), has_unit)
        tl.debug_barrier()  # the next step reads what other warps have just written


@triton.jit
def _gate_sum(own: tl.tensor, weights: tl.tensor, layer: tl.tensor, has_row: tl.tensor, width: tl.tensor) -> tl.tensor:
    """A gate's weights (2, width) times the h of the layer below and of the layer itself: (groups, rows, 1).

    `own` points to the layer's h, and that of the layer below comes just before it in memory.
    """
    total = tl.zeros(has_row.shape, tl.float32)
    for k in range(0, 2 * width, 4 * TILE):
        across = k + tl.arange(0, 4 * TILE)[None, None, :]
        inside = has_row & (across < 2 * width) & ((layer > 0) | (across >= width))
        terms = tl.load(own - width + across, inside, other=0) * tl.load(weights + across, inside, other=0)
        total += tl.sum(terms, 2, keep_dims=True)
    return total

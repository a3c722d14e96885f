"""The forward recurrence in Triton. The inputs' share of every step, the *drive*, is computed beforehand."""

import triton
import triton.language as tl

from dlstm.kernels.cuda.tiles import TILE, coordinates, filled_count, place_of, product, tanh, tile_count


@triton.jit(do_not_specialize=["batch", "layers", "slots", "first_step", "end_step"])
def forward(
    drive: tl.tensor,  # (steps, batch, layers, 4 * width)
    gate_drive: tl.tensor,  # (steps, batch, layers, slots)
    blocks: tl.tensor,  # (layers, slots, width, 4 * width)
    gate_weights: tl.tensor,  # (layers, slots, 2, width)
    sources: tl.tensor,
    hold: tl.tensor,
    hs: tl.tensor,  # (steps + 1, batch, layers, width), the initial state first
    cs: tl.tensor,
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
    """With one program for each 16 sequences it runs any number of steps. With more, it must run one."""
    for step in range(first_step, end_step):
        for tile in range(tl.program_id(1), tile_count(layers, width, GROUPS), tl.num_programs(1)):
            layer, row, unit, exists, real = coordinates(tile, batch, layers, width, GROUPS)
            place, live = place_of(step, row, layer, batch, layers), real & (unit < width)
            at = place * 4 * width + unit
            i = tl.load(drive + at, live, other=0)
            f = tl.load(drive + at + width, live, other=0)
            g = tl.load(drive + at + 2 * width, live, other=0)
            o = tl.load(drive + at + 3 * width, live, other=0)

            for slot in range(filled_count(sources, slots, layer, exists)):
                block = layer * slots + slot
                source = tl.load(sources + block, exists, other=-1)
                if GATED:
                    logit = tl.load(gate_drive + place * slots + slot, real, other=0)
                    logit += _gate_sum(hs + place * width, gate_weights + block * 2 * width, layer, real, width)
                    opening = tl.sigmoid(logit)
                    tl.store(openings + place * slots + slot, opening, real & (tl.min(unit, 2, keep_dims=True) == 0))
                for k in range(0, width, DEPTH):
                    across, down = k + tl.arange(0, DEPTH)[None, None, :], k + tl.arange(0, DEPTH)[None, :, None]
                    known = real & (source >= 0) & (across < width)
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
            tl.store(gates + at, i, live)
            tl.store(gates + at + width, f, live)
            tl.store(gates + at + 2 * width, g, live)
            tl.store(gates + at + 3 * width, o, live)
            before, after = place * width + unit, place_of(step + 1, row, layer, batch, layers) * width + unit
            held = step < tl.load(hold + layer, exists, other=0)
            c = tl.load(cs + before, live, other=0)
            c = tl.where(held, c, f * c + i * g)
            tl.store(cs + after, c, live)
            tl.store(hs + after, tl.where(held, tl.load(hs + before, live & held, other=0), o * tanh(c)), live)
        tl.debug_barrier()  # the next step reads what other warps have just written


@triton.jit
def _gate_sum(own: tl.tensor, weights: tl.tensor, layer: tl.tensor, real: tl.tensor, width: tl.tensor) -> tl.tensor:
    """A gate's weights times the layer below and the layer itself, which are neighbours in memory."""
    total = tl.zeros(real.shape, tl.float32)
    for k in range(0, 2 * width, 4 * TILE):
        across = k + tl.arange(0, 4 * TILE)[None, None, :]
        inside = real & (across < 2 * width) & ((layer > 0) | (across >= width))
        terms = tl.load(own - width + across, inside, other=0) * tl.load(weights + across, inside, other=0)
        total += tl.sum(terms, 2, keep_dims=True)
    return total

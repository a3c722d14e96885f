"""What the Triton kernels share.

A *group* is 16 units of one layer. A program works on 16 sequences and on `GROUPS` groups at once, a warp for
each, so its values are shaped (groups, sequences, units) and the layers of a step run side by side.
Arrays are (steps, batch, layers, ...), and a *place* is an index into their first three dimensions.
"""

import triton
import triton.language as tl

TILE = tl.constexpr(16)


@triton.jit
def coordinates(
    tile: tl.tensor, batch: tl.tensor, layers: tl.tensor, width: tl.tensor, GROUPS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """The layer, sequence and unit of each element, and whether the first two exist."""
    group = tile * GROUPS + tl.arange(0, GROUPS)[:, None, None]
    groups_a_layer = tl.cdiv(width, TILE)
    layer = group // groups_a_layer
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)[None, :, None]
    unit = group % groups_a_layer * TILE + tl.arange(0, TILE)[None, None, :]
    return layer, row, unit, layer < layers, (layer < layers) & (row < batch)


@triton.jit
def place_of(step: tl.tensor, row: tl.tensor, layer: tl.tensor, batch: tl.tensor, layers: tl.tensor) -> tl.tensor:
    return (row.to(tl.int64) + tl.cast(step, tl.int64) * batch) * layers + layer


@triton.jit
def tile_count(layers: tl.tensor, width: tl.tensor, GROUPS: tl.constexpr) -> tl.tensor:
    return tl.cdiv(layers * tl.cdiv(width, TILE), GROUPS)


@triton.jit
def filled_count(table: tl.tensor, columns: tl.tensor, layer: tl.tensor, exists: tl.tensor) -> tl.tensor:
    """The most entries that these layers have in a table whose rows end in -1. The rest are skipped."""
    column = tl.arange(0, 64)[None, None, :]
    entries = tl.load(table + layer * columns + column, exists & (column < columns), other=-1)
    return tl.max(tl.where(entries >= 0, column + 1, 0))


@triton.jit
def product(a: tl.tensor, b: tl.tensor, total: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    if PRECISION == "bf16":
        total = tl.dot(a.to(tl.bfloat16), b.to(tl.bfloat16), total)
    else:
        total = tl.dot(a, b, total, input_precision=PRECISION)
    return total


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1

"""What the forward and the backward kernel share."""

import triton
import triton.language as tl

TILE = tl.constexpr(16)


@triton.jit
def coordinates(
    tile: tl.tensor, batch: tl.tensor, layers: tl.tensor, width: tl.tensor, GROUPS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """A tile's indices, and the masks of those that exist.

    Returns layer (groups, 1, 1), row (1, rows, 1) and unit (groups, 1, units); then `has_layer` (groups, 1, 1), and
    `has_row` (groups, rows, 1), which is true where both the layer and the row exist.
    """
    group = tile * GROUPS + tl.arange(0, GROUPS)[:, None, None]
    groups_a_layer = tl.cdiv(width, TILE)
    layer = group // groups_a_layer
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)[None, :, None]
    unit = group % groups_a_layer * TILE + tl.arange(0, TILE)[None, None, :]
    return layer, row, unit, layer < layers, (layer < layers) & (row < batch)


@triton.jit
def place_of(step: tl.tensor, row: tl.tensor, layer: tl.tensor, batch: tl.tensor, layers: tl.tensor) -> tl.tensor:
    """The place of each row and layer at a step, (groups, rows, 1), in 64 bits."""
    return (row.to(tl.int64) + tl.cast(step, tl.int64) * batch) * layers + layer


@triton.jit
def tile_count(layers: tl.tensor, width: tl.tensor, GROUPS: tl.constexpr) -> tl.tensor:
    """The number of tiles that cover all units of all layers."""
    return tl.cdiv(layers * tl.cdiv(width, TILE), GROUPS)


@triton.jit
def filled_count(table: tl.tensor, columns: tl.tensor, layer: tl.tensor, has_layer: tl.tensor) -> tl.tensor:
    """The most entries that a tile's layers have in `table` (layers, columns), whose rows are padded with -1."""
    column = tl.arange(0, 64)[None, None, :]
    entries = tl.load(table + layer * columns + column, has_layer & (column < columns), other=-1)
    return tl.max(tl.where(entries >= 0, column + 1, 0))


@triton.jit
def product(a: tl.tensor, b: tl.tensor, total: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    """total + a @ b, for a (groups, rows, depth), b (groups, depth, units) and total (groups, rows, units)."""
    if PRECISION == "bf16":
        total = tl.dot(a.to(tl.bfloat16), b.to(tl.bfloat16), total)
    else:
        total = tl.dot(a, b, total, input_precision=PRECISION)
    return total


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    """tanh, by way of the sigmoid."""
    return 2 * tl.sigmoid(2 * x) - 1

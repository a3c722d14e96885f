"""The one matrix product that the forward pass, the backward pass and the weight gradient share."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dlstm.kernels.cpu.compiler import LANES, PANEL, TILE_ROWS, TILE_VECTORS, routine
from dlstm.kernels.cpu.simd import (
    ALIGNMENT,
    FUSED,
    ZERO_IR,
    Pointer,
    emit_broadcast,
    emit_load,
    emit_prefetch,
    emit_store,
)

_DEPTH_BLOCK = 512  # this many rows of a panel stay in the second-level cache
_CACHED_WEIGHTS = 50_000  # this many stay in that cache from one step to the next
_I64 = ir.IntType(64)


def _emit_tile(builder: ir.IRBuilder, rows: int, vectors: int, args: Any) -> None:
    """Write the IR for one tile of `rows` by `vectors`. `args` are the `operands` that `multiply` passes."""
    depth, a, a_row, a_step, b, b_step, c, c_row, accumulate, ahead, ahead_step = args

    def at(base: ir.Value, index: ir.Value, stride: ir.Value) -> ir.Value:
        return builder.gep(base, [builder.mul(index, stride)])

    cells = [(row, vector) for row in range(rows) for vector in range(vectors)]
    targets = {(row, vector): at(at(c, _I64(row), c_row), _I64(vector), _I64(LANES)) for row, vector in cells}
    sums = {cell: cgutils.alloca_once(builder, ZERO_IR.type) for cell in cells}  # LLVM keeps these in registers
    for slot in sums.values():
        builder.store(ZERO_IR, slot)
    with builder.if_then(accumulate):
        for target in targets.values():
            emit_prefetch(builder, target)
    with cgutils.for_range(builder, depth) as loop:
        emit_prefetch(builder, at(ahead, loop.index, ahead_step))
        a_column = at(a, loop.index, a_step)
        b_row = at(b, loop.index, b_step)
        right = [emit_load(builder, at(b_row, _I64(vector), _I64(LANES))) for vector in range(vectors)]
        for row in range(rows):
            left = emit_broadcast(builder, builder.load(at(a_column, _I64(row), a_row)))
            for vector in range(vectors):
                product = builder.fmul(left, right[vector], flags=FUSED)
                slot = sums[row, vector]
                builder.store(builder.fadd(builder.load(slot), product, flags=FUSED), slot)
    with builder.if_then(accumulate):
        for cell, slot in sums.items():
            builder.store(builder.fadd(builder.load(slot), emit_load(builder, targets[cell])), slot)
    for cell, slot in sums.items():
        emit_store(builder, targets[cell], builder.load(slot))


@intrinsic
def _tile(_: Any, rows: Any, vectors: Any, operands: Any) -> Any:
    """Compute one tile of the product. Each size of tile has its own unrolled code."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        values = cgutils.unpack_tuple(builder, args[2])
        done = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(args[0], _I64(TILE_VECTORS)), args[1]), done)
        for tile_rows in range(1, TILE_ROWS + 1):
            for tile_vectors in range(1, TILE_VECTORS + 1):
                block = builder.append_basic_block()
                switch.add_case(_I64(tile_rows * TILE_VECTORS + tile_vectors), block)
                builder.position_at_end(block)
                _emit_tile(builder, tile_rows, tile_vectors, values)
                builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.intp, types.intp, operands), emit


@routine
def multiply(
    shape: tuple[int, int, int],
    left: tuple[Pointer, int, int],
    right: tuple[Pointer, int, int],
    result: tuple[Pointer, int, bool],
    needed_next: tuple[Pointer, int],
) -> None:
    """C = A @ B, for `shape` = (rows, columns, depth). The rows of B and C must be padded to whole vectors.

    `left` is A with its strides between rows and along the depth. `right` is B with its strides between panels
    of `PANEL` columns and along the depth. `result` is C, its stride between rows, and whether to add to it.
    The arithmetic leaves the memory bus idle, so the floats in `needed_next` are fetched meanwhile.
    """
    rows, columns, depth = shape
    a, a_row, a_step = left
    b, b_panel, b_step = right
    c, c_row, accumulate = result
    ahead, ahead_size = needed_next
    tiles = -(-rows // TILE_ROWS)  # divided and rounded up, here and below
    # Where B is too large to stay in the cache, each panel's first tiles fetch the next panel instead.
    is_uncached = b_step == PANEL and columns * depth > _CACHED_WEIGHTS and tiles > 1
    prefetching_tiles = -(-PANEL // ALIGNMENT) if is_uncached else 0
    rounds = (tiles - prefetching_tiles) * -(-columns // PANEL) * depth
    ahead_step = min(-(-ahead_size // max(rounds, 1)), ALIGNMENT)
    for k in range(0, depth, _DEPTH_BLOCK):
        part = min(_DEPTH_BLOCK, depth - k)
        add = accumulate or k > 0
        for column in range(0, columns, PANEL):
            vectors = min(TILE_VECTORS, (columns - column + LANES - 1) // LANES)
            panel = b + (column // PANEL * b_panel + k * b_step)
            for tile in range(tiles):
                if tile < prefetching_tiles:
                    fetch = panel + (b_panel + tile * part * ALIGNMENT)
                    fetch_step = ALIGNMENT
                else:
                    fetch = ahead
                    fetch_step = ahead_step
                    ahead = ahead + part * ahead_step
                row = tile * TILE_ROWS
                a_tile = a + (row * a_row + k * a_step)
                c_tile = c + (row * c_row + column)
                operands = (part, a_tile, a_row, a_step, panel, b_step, c_tile, c_row, add, fetch, fetch_step)
                _tile(min(TILE_ROWS, rows - row), vectors, operands)

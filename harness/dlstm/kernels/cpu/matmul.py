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
_CACHED = 50_000  # and so do this many weights, from one step to the next
_I64 = ir.IntType(64)


def _emit_tile(builder: ir.IRBuilder, rows: int, vectors: int, args: Any) -> None:
    depth, a, a_row, a_step, b, b_step, c, c_row, accumulate, wanted, wanted_step = args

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
        emit_prefetch(builder, at(wanted, loop.index, wanted_step))
        a_column, b_row = at(a, loop.index, a_step), at(b, loop.index, b_step)
        right = [emit_load(builder, at(b_row, _I64(vector), _I64(LANES))) for vector in range(vectors)]
        for row in range(rows):
            left = emit_broadcast(builder, builder.load(at(a_column, _I64(row), a_row)))
            for vector in range(vectors):
                product, slot = builder.fmul(left, right[vector], flags=FUSED), sums[row, vector]
                builder.store(builder.fadd(builder.load(slot), product, flags=FUSED), slot)
    with builder.if_then(accumulate):
        for cell, slot in sums.items():
            builder.store(builder.fadd(builder.load(slot), emit_load(builder, targets[cell])), slot)
    for cell, slot in sums.items():
        emit_store(builder, targets[cell], builder.load(slot))


@intrinsic
def _tile(_: Any, rows: Any, vectors: Any, operands: Any) -> Any:
    """One tile of the product, summed in registers. Each size of tile has its own unrolled code."""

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
    wanted, wanted_size = needed_next
    tiles = -(-rows // TILE_ROWS)
    # Where B is too large to stay in the cache, each panel's first tiles fetch the next panel instead.
    scouts = -(-PANEL // ALIGNMENT) if b_step == PANEL and columns * depth > _CACHED and tiles > 1 else 0
    rounds = (tiles - scouts) * -(-columns // PANEL) * depth
    wanted_step = min(-(-wanted_size // max(rounds, 1)), ALIGNMENT)
    for k in range(0, depth, _DEPTH_BLOCK):
        part, add = min(_DEPTH_BLOCK, depth - k), accumulate or k > 0
        for column in range(0, columns, PANEL):
            vectors = min(TILE_VECTORS, (columns - column + LANES - 1) // LANES)
            panel = b + (column // PANEL * b_panel + k * b_step)
            for tile in range(tiles):
                if tile < scouts:
                    fetch, fetch_step = panel + (b_panel + tile * part * ALIGNMENT), ALIGNMENT
                else:
                    fetch, fetch_step = wanted, wanted_step
                    wanted = wanted + part * wanted_step
                row = tile * TILE_ROWS
                a_tile, c_tile = a + (row * a_row + k * a_step), c + (row * c_row + column)
                operands = (part, a_tile, a_row, a_step, panel, b_step, c_tile, c_row, add, fetch, fetch_step)
                _tile(min(TILE_ROWS, rows - row), vectors, operands)

"""Arithmetic on one row of floats, of any length. None of it touches memory past the row's end."""

from dlstm.kernels.cpu.compiler import LANES, inlined
from dlstm.kernels.cpu.simd import Pointer, Vector, load, load_part, splat, store, store_part, total


@inlined
def read(address: Pointer, left: int) -> Vector:
    """The next vector of a row that has `left` floats to go."""
    # Masked moves are slow without AVX-512, so only a row's tail uses them.
    return load(address) if left >= LANES else load_part(address, left)


@inlined
def write(address: Pointer, value: Vector, left: int) -> None:
    if left >= LANES:
        store(address, value)
    else:
        store_part(address, value, left)


@inlined
def clear(target: Pointer, size: int) -> None:
    for at in range(0, size, LANES):
        write(target + at, splat(0), size - at)


@inlined
def copy(target: Pointer, source: Pointer, size: int) -> None:
    for at in range(0, size, LANES):
        write(target + at, read(source + at, size - at), size - at)


@inlined
def scale(target: Pointer, factor: Vector, size: int) -> None:
    for at in range(0, size, LANES):
        write(target + at, read(target + at, size - at) * factor, size - at)


@inlined
def add_scaled(target: Pointer, source: Pointer, factor: Vector, size: int) -> None:
    for at in range(0, size, LANES):
        write(target + at, read(target + at, size - at) + read(source + at, size - at) * factor, size - at)


@inlined
def dot(a: Pointer, b: Pointer, size: int) -> float:
    sums = splat(0)
    for at in range(0, size, LANES):
        sums = sums + read(a + at, size - at) * read(b + at, size - at)
    return total(sums)

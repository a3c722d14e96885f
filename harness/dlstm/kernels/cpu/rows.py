"""Arithmetic on a run of floats of any length. None of it touches memory past the run's end."""

from dlstm.kernels.cpu.compiler import LANES, inlined
from dlstm.kernels.cpu.simd import Pointer, Vector, load, load_part, splat, store, store_part, total


@inlined
def read(address: Pointer, remaining: int) -> Vector:
    """The next vector of a run that has `remaining` floats to go. Lanes past its end are zero."""
    # Masked moves are slow without AVX-512, so only the last vector uses them.
    return load(address) if remaining >= LANES else load_part(address, remaining)


@inlined
def write(address: Pointer, value: Vector, remaining: int) -> None:
    """Store the next vector of a run that has `remaining` floats to go."""
    if remaining >= LANES:
        store(address, value)
    else:
        store_part(address, value, remaining)


@inlined
def clear(target: Pointer, size: int) -> None:
    """target[:size] = 0"""
    for at in range(0, size, LANES):
        write(target + at, splat(0), size - at)


@inlined
def copy(target: Pointer, source: Pointer, size: int) -> None:
    """target[:size] = source[:size]"""
    for at in range(0, size, LANES):
        write(target + at, read(source + at, size - at), size - at)


@inlined
def scale(target: Pointer, factor: Vector, size: int) -> None:
    """target[:size] *= factor"""
    for at in range(0, size, LANES):
        write(target + at, read(target + at, size - at) * factor, size - at)


@inlined
def add_scaled(target: Pointer, source: Pointer, factor: Vector, size: int) -> None:
    """target[:size] += source[:size] * factor"""
    for at in range(0, size, LANES):
        write(target + at, read(target + at, size - at) + read(source + at, size - at) * factor, size - at)


@inlined
def dot(a: Pointer, b: Pointer, size: int) -> float:
    """The inner product of a[:size] and b[:size]."""
    sums = splat(0)
    for at in range(0, size, LANES):
        sums = sums + read(a + at, size - at) * read(b + at, size - at)
    return total(sums)

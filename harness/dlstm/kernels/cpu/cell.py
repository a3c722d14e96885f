"""The LSTM cell for one sequence and step, and its derivative.

A record on the tape is h and c, each padded to whole vectors, then the gates i, f, g, o that made them.
"""

from dlstm.kernels.cpu.compiler import LANES, inlined
from dlstm.kernels.cpu.rows import read, write
from dlstm.kernels.cpu.simd import Pointer, Vector, clip, load, splat, store


@inlined
def tanh(x: Vector) -> Vector:
    """A [9/8] rational minimax fit on [-9, 9]; within 4e-7 of tanh in float32."""
    x = clip(x, 8.0)  # any further, and rounding could pass 1
    s = x * x
    p = (((s * 1.3419824e-08 + 2.0661264e-05) * s + 0.0034989961) * s + 0.1338398) * s + 1
    q = (((s * 7.8047304e-07 + 0.00032910384) * s + 0.025890207) * s + 0.467173) * s + 1
    return x * p / q


@inlined
def squash(x: Vector, slope: Vector) -> Vector:
    """The sigmoid in lanes where `slope` is 0.5, and tanh where it is 1."""
    return tanh(x * slope) * slope + (1 - slope)


@inlined
def open_gates(z: Pointer, slopes: Pointer, record: Pointer, width: int, padded: int) -> None:
    """All four gates as one row, so that an odd width wastes lanes only once."""
    for at in range(0, 4 * width, LANES):
        store(record + (2 * padded + at), squash(load(z + at), load(slopes + at)))


@inlined
def _gates(at: Pointer, width: int, left: int) -> tuple[Vector, Vector, Vector, Vector]:
    return read(at, left), read(at + width, left), read(at + 2 * width, left), read(at + 3 * width, left)


@inlined
def update_state(before: Pointer, record: Pointer, width: int, padded: int) -> None:
    for unit in range(0, width, LANES):
        at = record + unit
        i, f, g, o = _gates(at + 2 * padded, width, width - unit)
        c = f * load(before + (padded + unit)) + i * g
        store(at + padded, c)
        store(at, o * tanh(c))


@inlined
def cell_gradient(
    d_z: Pointer, d_h: Pointer, d_c: Pointer, before: Pointer, record: Pointer, width: int, padded: int
) -> None:
    """Turn the gradients of h and c into that of z. `d_h` is used up; `d_c` moves one step back."""
    for unit in range(0, width, LANES):
        at, to, left = record + unit, d_z + unit, width - unit
        i, f, g, o = _gates(at + 2 * padded, width, left)
        squashed = tanh(load(at + padded))
        through_o = load(d_h + unit) * o
        into_c = load(d_c + unit) + through_o * (1 - squashed * squashed)
        through_i, through_f = into_c * i, into_c * f
        write(to, through_i * g * (1 - i), left)
        write(to + width, through_f * load(before + (padded + unit)) * (1 - f), left)
        write(to + 2 * width, through_i * (1 - g * g), left)
        write(to + 3 * width, through_o * squashed * (1 - o), left)
        store(d_c + unit, through_f)
        store(d_h + unit, splat(0))

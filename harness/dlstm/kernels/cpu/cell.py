"""The LSTM cell for one row and step, and its derivative.

A record is h (padded), c (padded), and then the gates i, f, g, o (width each) that made them.
"""

from dlstm.kernels.cpu.compiler import LANES, inlined
from dlstm.kernels.cpu.rows import read, write
from dlstm.kernels.cpu.simd import Pointer, Vector, clip, load, splat, store


@inlined
def tanh(x: Vector) -> Vector:
    """tanh by a [9/8] rational minimax fit on [-9, 9], which is within 4e-7 of it in float32."""
    x = clip(x, 8.0)  # any further, and rounding could pass 1
    s = x * x
    p = (((s * 1.3419824e-08 + 2.0661264e-05) * s + 0.0034989961) * s + 0.1338398) * s + 1
    q = (((s * 7.8047304e-07 + 0.00032910384) * s + 0.025890207) * s + 0.467173) * s + 1
    return x * p / q


@inlined
def activate(x: Vector, slope: Vector) -> Vector:
    """The sigmoid in lanes where `slope` is 0.5, and tanh where it is 1."""
    return tanh(x * slope) * slope + (1 - slope)


@inlined
def activate_gates(z: Pointer, slopes: Pointer, record: Pointer, width: int, padded: int) -> None:
    """Write the gates for `z` (4 * width) into `record`. As one row, an odd width wastes lanes only once."""
    for at in range(0, 4 * width, LANES):
        store(record + (2 * padded + at), activate(load(z + at), load(slopes + at)))


@inlined
def _gates(at: Pointer, width: int, remaining: int) -> tuple[Vector, Vector, Vector, Vector]:
    """One vector of each gate i, f, g, o, where `at` points into i and `remaining` units are still to go."""
    return (
        read(at, remaining),
        read(at + width, remaining),
        read(at + 2 * width, remaining),
        read(at + 3 * width, remaining),
    )


@inlined
def update_state(before: Pointer, record: Pointer, width: int, padded: int) -> None:
    """Write h and c into `record`, from its gates and from the c of the record `before`."""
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
    """Write `d_z` (4 * width) from `d_h` and `d_c` (padded), for the step from the record `before` to `record`.

    `d_h` is set to zero, and `d_c` becomes the gradient of the c before the step.
    """
    for unit in range(0, width, LANES):
        at = record + unit
        to = d_z + unit
        remaining = width - unit
        i, f, g, o = _gates(at + 2 * padded, width, remaining)
        tanh_c = tanh(load(at + padded))
        through_o = load(d_h + unit) * o
        into_c = load(d_c + unit) + through_o * (1 - tanh_c * tanh_c)
        through_i = into_c * i
        through_f = into_c * f
        write(to, through_i * g * (1 - i), remaining)
        write(to + width, through_f * load(before + (padded + unit)) * (1 - f), remaining)
        write(to + 2 * width, through_i * (1 - g * g), remaining)
        write(to + 3 * width, through_o * tanh_c * (1 - o), remaining)
        store(d_c + unit, through_f)
        store(d_h + unit, splat(0))

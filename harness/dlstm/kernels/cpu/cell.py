"""The LSTM cell for one sequence and step, and its derivative.

A record on the tape is six rows of `padded` floats: h, c, and the gates i, f, g, o that made them.
The lanes past `width` hold leftovers that nothing reads.
"""

from dlstm.kernels.cpu.compiler import LANES, inlined
from dlstm.kernels.cpu.rows import write
from dlstm.kernels.cpu.simd import Pointer, Vector, clip, load, splat, store

RECORD_ROWS = 6


@inlined
def tanh(x: Vector) -> Vector:
    """A [9/8] rational minimax fit on [-9, 9]; within 4e-7 of tanh in float32."""
    x = clip(x, 8.0)  # any further, and rounding could pass 1
    s = x * x
    p = (((s * 1.3419824e-08 + 2.0661264e-05) * s + 0.0034989961) * s + 0.1338398) * s + 1
    q = (((s * 7.8047304e-07 + 0.00032910384) * s + 0.025890207) * s + 0.467173) * s + 1
    return x * p / q


@inlined
def sigmoid(x: Vector) -> Vector:
    return tanh(x * 0.5) * 0.5 + 0.5


@inlined
def open_gates(z: Pointer, record: Pointer, width: int, padded: int) -> None:
    """From the pre-activations `z`, four rows of `width`, to the gates of `record`."""
    for unit in range(0, width, LANES):
        at, to = z + unit, record + unit
        store(to + 2 * padded, sigmoid(load(at)))
        store(to + 3 * padded, sigmoid(load(at + width)))
        store(to + 4 * padded, tanh(load(at + 2 * width)))
        store(to + 5 * padded, sigmoid(load(at + 3 * width)))


@inlined
def update_state(before: Pointer, record: Pointer, width: int, padded: int) -> None:
    for unit in range(0, width, LANES):
        at = record + unit
        i, f, g, o = load(at + 2 * padded), load(at + 3 * padded), load(at + 4 * padded), load(at + 5 * padded)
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
        i, f, g, o = load(at + 2 * padded), load(at + 3 * padded), load(at + 4 * padded), load(at + 5 * padded)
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

"""A wiring and a batch as the tables that compiled code reads.

Each layer's step is one matrix product. Its *operand* is a row for each sequence: the layer's sources side by
side, then a 1 for the bias. Sequences are sorted longest first, so those still running are always the first rows.
"""

from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dlstm.kernels.cpu.compiler import LANES, PANEL
from dlstm.kernels.cpu.simd import ALIGNMENT
from dlstm.spec.wiring import Wiring

Floats: TypeAlias = NDArray[np.float32]
Integers: TypeAlias = NDArray[np.int64]
Layer: TypeAlias = Any  # one record of _LAYER

CHUNK = 144  # the most rows of operands in one product
UNGATED = -1
RING_SLOTS = 3  # the initial state, and two that take turns


def _table(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names])


_SPAN = _table("source", "column", "size", "gate")
_LAYER = _table(
    "index",
    "first_span",
    "end_span",
    "first_row",  # of the weight
    "fan_in",
    "hold",
    "drain",
    "gate_column",  # a gate reads the layer below and the layer itself, which are neighbours in the operand
    "gate_size",
    "packed",  # where its weights start among the packed ones
)


class Plan(NamedTuple):
    layers: NDArray[np.void]
    spans: NDArray[np.void]
    outputs: Integers
    slopes: Floats  # of each column of z, for `squash`
    width: int
    padded: int  # the width in whole vectors
    record: int  # the size of one on the tape
    delay: int
    reverse: bool
    operand_stride: int
    z_stride: int
    packed_size: int


class Batch(NamedTuple):
    order: Integers  # the sequence in each row
    lengths: Integers  # by row
    running: Integers  # by step: the rows that still need it; zeros follow the last step
    first_record: Integers  # by step: where the state before it starts in a layer's part of the tape
    steps: int
    records: int  # in a layer's part of the tape


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _stride(size: int) -> int:
    """An odd number of cache lines, so that a column does not fall into a few cache sets; with a vector to spare."""
    return (round_up(size + LANES, ALIGNMENT) // ALIGNMENT | 1) * ALIGNMENT


@lru_cache(maxsize=256)
def plan_for(wiring: Wiring) -> Plan:
    layers: list[tuple[int, ...]] = []
    spans: list[tuple[int, ...]] = []
    z_size, packed, widest = 4 * wiring.width, 0, 0
    for index in range(wiring.layers):
        into = wiring.spans_into(index)
        first_row = into[0].rows.start
        fan_in = into[-1].rows.stop - first_row
        below = next(span for span in into if span.source == index - 1)
        span_range, timing = (len(spans), len(spans) + len(into)), (wiring.hold[index], wiring.drain[index])
        gate_reads = below.rows.start - first_row, below.size + wiring.width
        layers.append((index, *span_range, first_row, fan_in, *timing, *gate_reads, packed))
        spans += [(s.source, s.rows.start - first_row, s.size, s.gate.start if s.gate else UNGATED) for s in into]
        # Room for the weights in either direction: as they are with the bias, or transposed.
        packed += max(round_up(z_size, PANEL) * (fan_in + 1), round_up(fan_in, PANEL) * z_size)
        widest = max(widest, fan_in)
    padded = round_up(wiring.width, LANES)
    return Plan(
        np.array(layers, _LAYER),
        np.array(spans, _SPAN),
        np.array(wiring.output_layers, np.int64),
        np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), [wiring.width] * 3 + [wiring.width + LANES]),
        wiring.width,
        padded,
        2 * padded + round_up(z_size, LANES),
        wiring.delay,
        wiring.reverse,
        _stride(widest + 1),
        _stride(z_size),
        packed,
    )


def schedule(plan: Plan, order: Integers, lengths: Integers, keep_tape: bool) -> Batch:
    """When each row runs, for `lengths` that are positive and descend. Without `keep_tape`, the tape is a ring."""
    rows, steps = len(order), int(lengths[0]) + plan.delay
    running = (-plan.delay - lengths).searchsorted(np.arange(0, -steps - len(plan.layers), -1))
    first_record = np.zeros(steps + 2, np.int64)
    if keep_tape:
        first_record[1], first_record[2:] = rows, running[:steps]
        first_record = first_record.cumsum()
    else:
        first_record[1::2], first_record[2::2] = rows, 2 * rows
    records = int(first_record[-1]) if keep_tape else RING_SLOTS * rows
    return Batch(order, lengths, running, first_record, steps, records)


def tape_size(plan: Plan, batch: Batch) -> int:
    return len(plan.layers) * batch.records * plan.record


def workspace(size: int) -> Floats:
    """Memory that the kernel starts at its first cache line."""
    return np.empty(size + ALIGNMENT, np.float32)

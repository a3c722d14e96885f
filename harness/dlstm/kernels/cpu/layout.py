"""A wiring and a share of a batch, as the tables that compiled code reads."""

from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dlstm.kernels.cpu.compiler import LANES, PANEL
from dlstm.kernels.cpu.simd import ALIGNMENT
from dlstm.spec.wiring import Wiring

Floats: TypeAlias = NDArray[np.float32]
Integers: TypeAlias = NDArray[np.int64]
Layer: TypeAlias = Any  # one entry of `KernelLayout.layers`

CHUNK = 144  # the most rows of operands in one product
UNGATED = -1
RING_SLOTS = 3  # the initial state, and two that alternate from step to step

_SPAN_FIELDS = (
    "source",
    "column",  # where it starts in the operand
    "size",
    "gate",  # where its gate starts in the gates' weights, or UNGATED
)
_LAYER_FIELDS = (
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


class KernelLayout(NamedTuple):
    """A wiring, with the sizes of everything that the kernel keeps in memory for it."""

    layers: NDArray[np.void]  # with _LAYER_FIELDS
    spans: NDArray[np.void]  # with _SPAN_FIELDS
    outputs: Integers  # the layers that the read-out reads
    slopes: Floats  # of each column of z, for `activate`
    width: int
    padded: int
    record_size: int
    delay: int
    reverse: bool
    operand_stride: int
    z_stride: int
    packed_size: int


class BatchSchedule(NamedTuple):
    """When each row of one share runs, and where its records are on the tape."""

    order: Integers  # by row: the sequence's index in the batch
    lengths: Integers  # by row
    running: Integers  # by step: the rows that still need it; zeros follow the last step
    first_record: Integers  # by step: where the state before it starts in a layer's part of the tape
    steps: int
    records: int  # in a layer's part of the tape


def round_up(size: int, unit: int) -> int:
    """The least multiple of `unit` that is at least `size`."""
    return -(-size // unit) * unit


def _stride(size: int) -> int:
    """The stride for rows of `size` floats, with a vector to spare.

    It is an odd number of cache lines, so that a column does not fall into a few cache sets.
    """
    return (round_up(size + LANES, ALIGNMENT) // ALIGNMENT | 1) * ALIGNMENT


@lru_cache(maxsize=256)
def layout_for(wiring: Wiring) -> KernelLayout:
    """The layout of a wiring."""
    layers: list[tuple[int, ...]] = []
    spans: list[tuple[int, ...]] = []
    z_size = 4 * wiring.width
    packed_size = 0
    widest_fan_in = 0
    for index in range(wiring.layers):
        incoming = wiring.spans_into(index)
        first_row = incoming[0].rows.start
        fan_in = incoming[-1].rows.stop - first_row
        below = next(span for span in incoming if span.source == index - 1)
        layer = {
            "index": index,
            "first_span": len(spans),
            "end_span": len(spans) + len(incoming),
            "first_row": first_row,
            "fan_in": fan_in,
            "hold": wiring.hold[index],
            "drain": wiring.drain[index],
            "gate_column": below.rows.start - first_row,
            "gate_size": below.size + wiring.width,
            "packed": packed_size,
        }
        layers.append(tuple(layer[name] for name in _LAYER_FIELDS))
        for span in incoming:
            gate = span.gate.start if span.gate else UNGATED
            spans.append((span.source, span.rows.start - first_row, span.size, gate))
        # Room for the weights in either direction: as they are with the bias, or transposed.
        packed_size += max(round_up(z_size, PANEL) * (fan_in + 1), round_up(fan_in, PANEL) * z_size)
        widest_fan_in = max(widest_fan_in, fan_in)

    padded = round_up(wiring.width, LANES)
    gate_slopes = np.array([0.5, 0.5, 1, 0.5], np.float32)  # i, f and o are sigmoids, and g is a tanh
    return KernelLayout(
        layers=_table(layers, _LAYER_FIELDS),
        spans=_table(spans, _SPAN_FIELDS),
        outputs=np.array(wiring.output_layers, np.int64),
        slopes=np.repeat(gate_slopes, [wiring.width, wiring.width, wiring.width, wiring.width + LANES]),
        width=wiring.width,
        padded=padded,
        record_size=2 * padded + round_up(z_size, LANES),
        delay=wiring.delay,
        reverse=wiring.reverse,
        operand_stride=_stride(widest_fan_in + 1),
        z_stride=_stride(z_size),
        packed_size=packed_size,
    )


def _table(entries: list[tuple[int, ...]], fields: tuple[str, ...]) -> NDArray[np.void]:
    """A structured array, whose fields compiled code reads as attributes."""
    return np.array(entries, [(name, np.int64) for name in fields])


def schedule_for(layout: KernelLayout, order: Integers, lengths: Integers, keep_tape: bool) -> BatchSchedule:
    """The schedule of the sequences `order` (rows,), whose `lengths` (rows,) are positive and descend.

    Without `keep_tape`, the tape is a ring that holds only the initial state and the last two steps.
    """
    rows = len(order)
    steps = int(lengths[0]) + layout.delay
    # For each step, count the rows with length + delay > step. Both are negated, because `searchsorted` ascends.
    running = (-layout.delay - lengths).searchsorted(np.arange(0, -steps - len(layout.layers), -1))
    first_record = np.zeros(steps + 2, np.int64)
    if keep_tape:
        first_record[1] = rows
        first_record[2:] = running[:steps]
        first_record = first_record.cumsum()
        records = int(first_record[-1])
    else:
        first_record[1::2] = rows
        first_record[2::2] = 2 * rows
        records = RING_SLOTS * rows
    return BatchSchedule(order, lengths, running, first_record, steps, records)


def tape_size(layout: KernelLayout, batch: BatchSchedule) -> int:
    """The floats on the tape, which is (layers, records, record_size)."""
    return len(layout.layers) * batch.records * layout.record_size


def workspace(size: int) -> Floats:
    """Uninitialised memory that still holds `size` floats from its first cache line on."""
    return np.empty(size + ALIGNMENT, np.float32)

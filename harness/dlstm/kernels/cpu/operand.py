"""Where things are on the tape and in x, and the gathering of a layer's operand from them."""

from dlstm.kernels.cpu.cell import activate
from dlstm.kernels.cpu.compiler import LANES, inlined, routine
from dlstm.kernels.cpu.layout import UNGATED, BatchSchedule, Floats, KernelLayout, Layer
from dlstm.kernels.cpu.rows import clear, copy, dot, scale
from dlstm.kernels.cpu.simd import Pointer, Vector, load, splat, start_of, store
from dlstm.spec.wiring import INPUT


@inlined
def record_before(
    layout: KernelLayout, batch: BatchSchedule, tape: Pointer, layer: Layer, step: int, row: int
) -> Pointer:
    """A row's record before `step`. This is where the hold happens: until its end, that is the initial state."""
    first = batch.first_record[step if step > layer.hold else 0]
    return tape + (layer.index * batch.records + first + row) * layout.record_size


@inlined
def element_at(layout: KernelLayout, batch: BatchSchedule, sequences: Floats, row: int, count: int) -> Pointer:
    """The features in `sequences` (batch, time, features) that a row reaches after `count` earlier steps."""
    position = batch.lengths[row] - 1 - count if layout.reverse else count
    return start_of(sequences) + (batch.order[row] * sequences.shape[1] + position) * sequences.shape[2]


@inlined
def opening(layer: Layer, operand: Pointer, gate: Pointer) -> Vector:
    """The opening of the gate whose weights and bias are at `gate`, for one operand, in every lane."""
    logit = dot(operand + layer.gate_column, gate, layer.gate_size) + gate[layer.gate_size]
    return activate(splat(logit), splat(0.5))


@routine
def gather(
    layout: KernelLayout,
    batch: BatchSchedule,
    layer: Layer,
    step: int,
    first: int,
    count: int,
    x: Floats,
    gates: Pointer,
    tape: Pointer,
    operands: Pointer,
) -> None:
    """Write a layer's `operands` (count, operand_stride) at `step`, for the rows from `first` on.

    `x` is (batch, time, input_size), and `gates` points to the gates' weights. Gated spans are scaled by their opening.
    """
    stride = layout.operand_stride
    width = layout.width
    record_size = layout.record_size
    for span in layout.spans[layer.first_span : layer.end_span]:
        to = operands + span.column
        if span.source == INPUT:
            size = span.size
            for row in range(count):
                if step < batch.lengths[first + row]:
                    copy(to + row * stride, element_at(layout, batch, x, first + row, step), size)
                else:
                    clear(to + row * stride, size)
        else:
            h = record_before(layout, batch, tape, layout.layers[span.source], step, first)
            # Whole vectors: what spills over the end is overwritten by the next span.
            for unit in range(0, width, LANES):
                for row in range(count):
                    store(to + (row * stride + unit), load(h + (row * record_size + unit)))
    bias = operands + layer.fan_in
    for row in range(count):
        bias[row * stride] = 1
    for span in layout.spans[layer.first_span : layer.end_span]:
        if span.gate != UNGATED:
            for row in range(count):
                operand = operands + row * stride
                scale(operand + span.column, opening(layer, operand, gates + span.gate), width)

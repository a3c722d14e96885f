"""Where things are on the tape and in x, and the gathering of a layer's operand from them."""

from dlstm.kernels.cpu.cell import squash
from dlstm.kernels.cpu.compiler import LANES, inlined, routine
from dlstm.kernels.cpu.layout import UNGATED, Batch, Floats, Layer, Plan
from dlstm.kernels.cpu.rows import clear, copy, dot, scale
from dlstm.kernels.cpu.simd import Pointer, Vector, load, splat, start_of, store
from dlstm.spec.wiring import INPUT


@inlined
def record_before(plan: Plan, batch: Batch, tape: Pointer, layer: Layer, step: int, row: int) -> Pointer:
    """A row's state before `step`. This is where the hold happens: until then it is the initial state."""
    first = batch.first_record[step if step > layer.hold else 0]
    return tape + (layer.index * batch.records + first + row) * plan.record


@inlined
def element(plan: Plan, batch: Batch, sequences: Floats, row: int, count: int) -> Pointer:
    """The element of a (batch, time, features) array that a row reaches after `count` others."""
    position = batch.lengths[row] - 1 - count if plan.reverse else count
    return start_of(sequences) + (batch.order[row] * sequences.shape[1] + position) * sequences.shape[2]


@inlined
def opening(layer: Layer, operand: Pointer, gate: Pointer) -> Vector:
    logit = dot(operand + layer.gate_column, gate, layer.gate_size) + gate[layer.gate_size]
    return squash(splat(logit), splat(0.5))


@routine
def gather(
    plan: Plan,
    batch: Batch,
    layer: Layer,
    step: int,
    first: int,
    count: int,
    x: Floats,
    gates: Pointer,
    tape: Pointer,
    operands: Pointer,
) -> None:
    """Write the operands of `count` rows from `first` on."""
    stride, width, record = plan.operand_stride, plan.width, plan.record
    for span in plan.spans[layer.first_span : layer.end_span]:
        to = operands + span.column
        if span.source == INPUT:
            size = span.size
            for row in range(count):
                if step < batch.lengths[first + row]:
                    copy(to + row * stride, element(plan, batch, x, first + row, step), size)
                else:
                    clear(to + row * stride, size)
        else:
            h = record_before(plan, batch, tape, plan.layers[span.source], step, first)
            # Whole vectors: what spills over the end is overwritten by the next span.
            for unit in range(0, width, LANES):
                for row in range(count):
                    store(to + (row * stride + unit), load(h + (row * record + unit)))
    bias = operands + layer.fan_in
    for row in range(count):
        bias[row * stride] = 1
    for span in plan.spans[layer.first_span : layer.end_span]:
        if span.gate != UNGATED:
            for row in range(count):
                operand = operands + row * stride
                scale(operand + span.column, opening(layer, operand, gates + span.gate), width)

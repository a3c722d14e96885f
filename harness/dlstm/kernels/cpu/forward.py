"""The forward pass, with the whole time loop in one compiled call."""

from dlstm.kernels.cpu.cell import open_gates, update_state
from dlstm.kernels.cpu.compiler import LANES, PANEL, entry_point, inlined
from dlstm.kernels.cpu.layout import CHUNK, Batch, Floats, Layer, Plan
from dlstm.kernels.cpu.matmul import multiply
from dlstm.kernels.cpu.operand import element, gather, record_before
from dlstm.kernels.cpu.rows import clear, copy, read
from dlstm.kernels.cpu.simd import Pointer, aligned, start_of, store


def forward_scratch(plan: Plan) -> int:
    return plan.packed_size + CHUNK * (plan.operand_stride + plan.z_stride)


@entry_point
def forward(
    plan: Plan,
    batch: Batch,
    x: Floats,
    state: Floats,
    weight: Floats,
    bias: Floats,
    gate_weight: Floats,
    y: Floats,
    tape_memory: Floats,
    scratch: Floats,
) -> None:
    """Fill `y` and the tape. `state` is (2, layers, batch, width), or empty for zeros."""
    width, padded, record = plan.width, plan.padded, plan.record
    tape, packed = aligned(start_of(tape_memory)), aligned(start_of(scratch))
    operands = packed + plan.packed_size
    z, z_stride = operands + CHUNK * plan.operand_stride, plan.z_stride
    for layer in plan.layers:
        _pack(layer, weight, bias, packed + layer.packed)
        _start(plan, batch, layer, state, tape)

    for step in range(batch.steps):
        for layer in plan.layers:
            running = batch.running[step + layer.drain] if step >= layer.hold else 0
            for first in range(0, running, CHUNK):
                count, depth = min(CHUNK, running - first), layer.fan_in + 1
                gather(plan, batch, layer, step, first, count, x, start_of(gate_weight), tape, operands)
                weights = packed + layer.packed, depth * PANEL, PANEL
                before = record_before(plan, batch, tape, layer, step, first)
                after = record_before(plan, batch, tape, layer, step + 1, first)
                shape, sources = (count, 4 * width, depth), (operands, plan.operand_stride, 1)
                multiply(shape, sources, weights, (z, z_stride, False), (after, count * record))
                # Two loops: the processor overlaps short chains of dependent instructions better than one long one.
                for row in range(count):
                    open_gates(z + row * z_stride, start_of(plan.slopes), after + row * record, width, padded)
                for row in range(count):
                    update_state(before + row * record, after + row * record, width, padded)
        if step >= plan.delay:
            for place in range(len(plan.outputs)):
                h = record_before(plan, batch, tape, plan.layers[plan.outputs[place]], step + 1, 0)
                for row in range(batch.running[step]):
                    copy(element(plan, batch, y, row, step - plan.delay) + place * width, h + row * record, width)


@inlined
def _pack(layer: Layer, weight: Floats, bias: Floats, packed: Pointer) -> None:
    """A layer's weights and bias in panels, so that the product reads them in order."""
    columns, depth = weight.shape[1], layer.fan_in + 1
    for k in range(depth):
        row = start_of(weight) + (layer.first_row + k) * columns
        if k == layer.fan_in:
            row = start_of(bias) + layer.index * columns
        for column in range(0, columns, LANES):
            to = packed + ((column // PANEL * depth + k) * PANEL + column % PANEL)
            store(to, read(row + column, columns - column))


@inlined
def _start(plan: Plan, batch: Batch, layer: Layer, state: Floats, tape: Pointer) -> None:
    for row in range(len(batch.order)):
        record = record_before(plan, batch, tape, layer, 0, row)
        clear(record, 2 * plan.padded)
        for part in range(len(state)):
            copy(record + part * plan.padded, start_of(state[part, layer.index, batch.order[row]]), plan.width)

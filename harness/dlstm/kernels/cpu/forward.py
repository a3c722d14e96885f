"""The forward pass, with the whole time loop in one compiled call."""

from dlstm.kernels.cpu.cell import activate_gates, update_state
from dlstm.kernels.cpu.compiler import LANES, PANEL, entry_point, inlined
from dlstm.kernels.cpu.layout import CHUNK, BatchSchedule, Floats, KernelLayout, Layer
from dlstm.kernels.cpu.matmul import multiply
from dlstm.kernels.cpu.operand import element_at, gather, record_before
from dlstm.kernels.cpu.rows import clear, copy, read
from dlstm.kernels.cpu.simd import Pointer, aligned, start_of, store


def forward_scratch(layout: KernelLayout) -> int:
    """The floats that `forward` needs for the packed weights, and for one chunk's operands and z."""
    return layout.packed_size + CHUNK * (layout.operand_stride + layout.z_stride)


@entry_point
def forward(
    layout: KernelLayout,
    batch: BatchSchedule,
    x: Floats,
    state: Floats,
    weight: Floats,
    bias: Floats,
    gate_weight: Floats,
    y: Floats,
    tape_memory: Floats,
    scratch: Floats,
) -> None:
    """Fill `y` and the tape for one share of a batch.

    x: (batch, time, input_size)
    state: (2, layers, batch, width) for h and c, or empty for zeros
    weight: (weight_rows, 4 * width)
    bias: (layers, 4 * width)
    gate_weight: (gate_size,)
    y: (batch, time, output_size)
    tape_memory, scratch: workspaces of `tape_size` and `forward_scratch` floats
    """
    width = layout.width
    padded = layout.padded
    record_size = layout.record_size
    tape = aligned(start_of(tape_memory))
    packed = aligned(start_of(scratch))
    operands = packed + layout.packed_size
    z = operands + CHUNK * layout.operand_stride
    z_stride = layout.z_stride
    for layer in layout.layers:
        _pack(layer, weight, bias, packed + layer.packed)
        _write_initial_state(layout, batch, layer, state, tape)

    for step in range(batch.steps):
        for layer in layout.layers:
            running = batch.running[step + layer.drain] if step >= layer.hold else 0
            for first in range(0, running, CHUNK):
                count = min(CHUNK, running - first)
                depth = layer.fan_in + 1
                gather(layout, batch, layer, step, first, count, x, start_of(gate_weight), tape, operands)
                weights = packed + layer.packed, depth * PANEL, PANEL
                before = record_before(layout, batch, tape, layer, step, first)
                after = record_before(layout, batch, tape, layer, step + 1, first)
                shape = (count, 4 * width, depth)
                sources = (operands, layout.operand_stride, 1)
                multiply(shape, sources, weights, (z, z_stride, False), (after, count * record_size))
                # Two loops: the processor overlaps short chains of dependent instructions better than one long one.
                for row in range(count):
                    z_row = z + row * z_stride
                    activate_gates(z_row, start_of(layout.slopes), after + row * record_size, width, padded)
                for row in range(count):
                    update_state(before + row * record_size, after + row * record_size, width, padded)
        if step >= layout.delay:
            for output in range(len(layout.outputs)):
                h = record_before(layout, batch, tape, layout.layers[layout.outputs[output]], step + 1, 0)
                for row in range(batch.running[step]):
                    to = element_at(layout, batch, y, row, step - layout.delay) + output * width
                    copy(to, h + row * record_size, width)


@inlined
def _pack(layer: Layer, weight: Floats, bias: Floats, packed: Pointer) -> None:
    """Copy a layer's weights and bias to `packed` (panels, fan_in + 1, PANEL), in the order that the product reads."""
    columns = weight.shape[1]
    depth = layer.fan_in + 1
    for k in range(depth):
        row = start_of(weight) + (layer.first_row + k) * columns
        if k == layer.fan_in:
            row = start_of(bias) + layer.index * columns
        for column in range(0, columns, LANES):
            to = packed + ((column // PANEL * depth + k) * PANEL + column % PANEL)
            store(to, read(row + column, columns - column))


@inlined
def _write_initial_state(
    layout: KernelLayout, batch: BatchSchedule, layer: Layer, state: Floats, tape: Pointer
) -> None:
    """Write a layer's initial h and c into its first record for each row."""
    for row in range(len(batch.order)):
        record = record_before(layout, batch, tape, layer, 0, row)
        clear(record, 2 * layout.padded)
        for part in range(len(state)):
            copy(record + part * layout.padded, start_of(state[part, layer.index, batch.order[row]]), layout.width)

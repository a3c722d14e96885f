"""The backward pass. It leaves the tape as it found it, so it can run twice.

Each layer collects its operands and their d_z in a *buffer* of `CHUNK` rows. A full buffer becomes one product for
the weight's gradient, which keeps that product efficient even when few sequences are running.

The gradients of h and c that pass from step to step are *carried* in (layers, RING_SLOTS + 1, rows, padded).
"""

from dlstm.kernels.cpu.cell import cell_gradient
from dlstm.kernels.cpu.compiler import PANEL, entry_point, inlined, routine
from dlstm.kernels.cpu.layout import CHUNK, RING_SLOTS, UNGATED, BatchSchedule, Floats, Integers, KernelLayout, Layer
from dlstm.kernels.cpu.matmul import multiply
from dlstm.kernels.cpu.operand import element_at, gather, opening, record_before
from dlstm.kernels.cpu.rows import add_scaled, clear, copy, dot, scale
from dlstm.kernels.cpu.simd import Pointer, aligned, splat, start_of
from dlstm.spec.wiring import INPUT

_CELL_SLOT = RING_SLOTS  # the slots before it hold the gradients of h


def backward_scratch(layout: KernelLayout, batch: BatchSchedule) -> int:
    """The floats that `backward` needs: packed weights, one chunk's d_operands, buffers and carried gradients."""
    buffers = len(layout.layers) * CHUNK * (layout.operand_stride + layout.z_stride)
    carried = len(layout.layers) * (RING_SLOTS + 1) * len(batch.order) * layout.padded
    return layout.packed_size + CHUNK * layout.operand_stride + buffers + carried


@entry_point
def backward(
    layout: KernelLayout,
    batch: BatchSchedule,
    x: Floats,
    weight: Floats,
    gate_weight: Floats,
    d_y: Floats,
    d_x: Floats,
    d_state: Floats,
    d_weight: Floats,
    d_gate_weight: Floats,
    tape_memory: Floats,
    scratch: Floats,
    filled: Integers,
) -> None:
    """Add one share's gradients to `d_x`, `d_weight` and `d_gate_weight`, and fill its rows of `d_state`.

    x, weight, gate_weight, tape_memory: as `forward` took and left them
    d_y: (batch, time, output_size)
    d_x: like x, or empty to skip it
    d_state: (2, layers, batch, width), or empty to skip it
    d_weight: (weight_rows + layers, 4 * width in whole vectors): the weight's rows, then each layer's bias
    d_gate_weight: (gate_size,)
    scratch: a workspace of `backward_scratch` floats
    filled: (layers,) zeros, in which it counts the rows in each buffer
    """
    width = layout.width
    padded = layout.padded
    record_size = layout.record_size
    stride = layout.operand_stride
    z_stride = layout.z_stride
    tape = aligned(start_of(tape_memory))
    packed = aligned(start_of(scratch))
    gates = start_of(gate_weight)
    d_operands = packed + layout.packed_size
    buffers = d_operands + CHUNK * stride
    buffer_size = CHUNK * (stride + z_stride)
    carried = buffers + len(layout.layers) * buffer_size
    clear(carried, len(layout.layers) * (RING_SLOTS + 1) * len(batch.order) * padded)
    for layer in layout.layers:
        _pack_transposed(layer, weight, _skipped_columns(layout, layer, d_x), packed + layer.packed)

    for step in range(batch.steps - 1, -1, -1):
        if step >= layout.delay:
            for output in range(len(layout.outputs)):
                d_h = _d_h_before(layout, batch, carried, layout.layers[layout.outputs[output]], step + 1)
                for row in range(batch.running[step]):
                    d_output = element_at(layout, batch, d_y, row, step - layout.delay) + output * width
                    add_scaled(d_h + row * padded, d_output, splat(1), width)
        for layer in layout.layers:
            running = batch.running[step + layer.drain] if step >= layer.hold else 0
            buffer = buffers + layer.index * buffer_size
            skip = _skipped_columns(layout, layer, d_x)
            for first in range(0, running, CHUNK):
                count = min(CHUNK, running - first)
                if filled[layer.index] + count > CHUNK:
                    _flush(layout, layer, buffer, filled[layer.index], d_weight)
                    filled[layer.index] = 0
                operands = buffer + filled[layer.index] * stride
                d_z = buffer + (CHUNK * stride + filled[layer.index] * z_stride)
                filled[layer.index] += count

                before = record_before(layout, batch, tape, layer, step, first)
                after = record_before(layout, batch, tape, layer, step + 1, first)
                d_h = _d_h_before(layout, batch, carried, layer, step + 1) + first * padded
                d_c = _slot(layout, batch, carried, layer, _CELL_SLOT) + first * padded
                for row in range(count):
                    at = row * padded
                    on_tape = row * record_size
                    d_z_row = d_z + row * z_stride
                    cell_gradient(d_z_row, d_h + at, d_c + at, before + on_tape, after + on_tape, width, padded)
                gather(layout, batch, layer, step, first, count, x, gates, tape, operands)
                shape = count, layer.fan_in - skip, 4 * width
                weights = packed + layer.packed, 4 * width * PANEL, PANEL
                needed_next = record_before(layout, batch, tape, layer, step - 1, first), count * record_size
                multiply(shape, (d_z, z_stride, 1), weights, (d_operands + skip, stride, False), needed_next)
                _through_gates(layout, layer, count, operands, d_operands, skip, gates, start_of(d_gate_weight))
                _scatter(layout, batch, layer, step, first, count, d_operands, carried, d_x)

    for layer in layout.layers:
        _flush(layout, layer, buffers + layer.index * buffer_size, filled[layer.index], d_weight)
        for part in range(len(d_state)):
            initial = _slot(layout, batch, carried, layer, _CELL_SLOT * part)  # part 0 is h, and part 1 is c
            for row in range(len(batch.order)):
                copy(start_of(d_state[part, layer.index, batch.order[row]]), initial + row * padded, width)


@inlined
def _slot(layout: KernelLayout, batch: BatchSchedule, carried: Pointer, layer: Layer, slot: int) -> Pointer:
    """One slot (rows, padded) of a layer's carried gradients."""
    return carried + (layer.index * (RING_SLOTS + 1) + slot) * len(batch.order) * layout.padded


@inlined
def _d_h_before(layout: KernelLayout, batch: BatchSchedule, carried: Pointer, layer: Layer, step: int) -> Pointer:
    """The gradient of a layer's h before `step`. Those of a held layer add up in the initial state's slot."""
    return _slot(layout, batch, carried, layer, 1 + step % 2 if step > layer.hold else 0)


@inlined
def _skipped_columns(layout: KernelLayout, layer: Layer, d_x: Floats) -> int:
    """How many of the operand's first columns need no gradient: those of x, if `d_x` is empty."""
    span = layout.spans[layer.first_span]
    return span.size if span.source == INPUT and len(d_x) == 0 else 0


@inlined
def _pack_transposed(layer: Layer, weight: Floats, skip: int, packed: Pointer) -> None:
    """Copy a layer's weights but for the first `skip` rows, transposed, to `packed` (panels, 4 * width, PANEL)."""
    depth = weight.shape[1]
    columns = layer.fan_in - skip
    for column in range(0, columns, PANEL):
        used = min(PANEL, columns - column)
        rows = start_of(weight) + (layer.first_row + skip + column) * depth
        for k in range(depth):
            to = packed + (column * depth + k * PANEL)
            clear(to, PANEL)
            for lane in range(used):
                to[lane] = rows[lane * depth + k]


@routine
def _flush(layout: KernelLayout, layer: Layer, buffer: Pointer, depth: int, d_weight: Floats) -> None:
    """Add the first `depth` rows of a layer's buffer, as operands.T @ d_z, to the gradients of its weights and bias."""
    stride = layout.operand_stride
    columns = 4 * layout.width
    d_z = (buffer + CHUNK * stride, PANEL, layout.z_stride)
    d_row = d_weight.shape[1]
    weights = start_of(d_weight) + layer.first_row * d_row
    bias = start_of(d_weight) + (len(d_weight) - len(layout.layers) + layer.index) * d_row
    multiply((layer.fan_in, columns, depth), (buffer, 1, stride), d_z, (weights, d_row, True), (weights, 0))
    multiply((1, columns, depth), (buffer + layer.fan_in, 1, stride), d_z, (bias, d_row, True), (bias, 0))


@inlined
def _through_gates(
    layout: KernelLayout,
    layer: Layer,
    count: int,
    operands: Pointer,
    d_operands: Pointer,
    skip: int,
    gates: Pointer,
    d_gates: Pointer,
) -> None:
    """Take the gradient of each gated span back to its source, to what its gate reads, and to the gate's weights.

    `operands` and `d_operands` are (count, operand_stride), and `gates` and `d_gates` are (gate_size,).
    """
    column = layer.gate_column
    size = layer.gate_size
    skipped = max(skip - column, 0)
    for span in layout.spans[layer.first_span : layer.end_span]:
        if span.gate != UNGATED:
            gate = gates + span.gate
            d_gate = d_gates + span.gate
            for row in range(count):
                operand = operands + row * layout.operand_stride
                d_operand = d_operands + row * layout.operand_stride
                g = opening(layer, operand, gate)
                # The operand holds g * h, which supplies the g of the sigmoid's derivative g * (1 - g).
                d_logit = (1 - g) * dot(d_operand + span.column, operand + span.column, layout.width)
                scale(d_operand + span.column, g, layout.width)
                add_scaled(d_operand + (column + skipped), gate + skipped, d_logit, size - skipped)
                add_scaled(d_gate, operand + column, d_logit, size)
                add_scaled(d_gate + size, operand + layer.fan_in, d_logit, 1)


@inlined
def _scatter(
    layout: KernelLayout,
    batch: BatchSchedule,
    layer: Layer,
    step: int,
    first: int,
    count: int,
    d_operands: Pointer,
    carried: Pointer,
    d_x: Floats,
) -> None:
    """The reverse of `gather`: add each span of `d_operands` (count, operand_stride) to its source's gradient."""
    stride = layout.operand_stride
    padded = layout.padded
    for span in layout.spans[layer.first_span : layer.end_span]:
        d_span = d_operands + span.column
        size = span.size
        if span.source != INPUT:
            d_h = _d_h_before(layout, batch, carried, layout.layers[span.source], step) + first * padded
            for row in range(count):
                add_scaled(d_h + row * padded, d_span + row * stride, splat(1), size)
        elif len(d_x):
            for row in range(count):
                if step < batch.lengths[first + row]:
                    add_scaled(element_at(layout, batch, d_x, first + row, step), d_span + row * stride, splat(1), size)

"""The backward pass. It leaves the tape as it found it, so it can run twice.

Each layer saves up its operands and their gradients of z in a *ledger*, which becomes one product for the weight
gradient when it is full. That keeps the product deep even when few sequences are running.
"""

from dlstm.kernels.cpu.cell import cell_gradient
from dlstm.kernels.cpu.compiler import PANEL, entry_point, inlined, routine
from dlstm.kernels.cpu.layout import CHUNK, RING_SLOTS, UNGATED, Batch, Floats, Integers, Layer, Plan
from dlstm.kernels.cpu.matmul import multiply
from dlstm.kernels.cpu.operand import element, gather, opening, record_before
from dlstm.kernels.cpu.rows import add_scaled, clear, copy, dot, scale
from dlstm.kernels.cpu.simd import Pointer, aligned, splat, start_of
from dlstm.spec.wiring import INPUT

_CELL_SLOT = RING_SLOTS  # the gradient of c follows the ring of those of h


def backward_scratch(plan: Plan, batch: Batch) -> int:
    ledgers = len(plan.layers) * CHUNK * (plan.operand_stride + plan.z_stride)
    carried = len(plan.layers) * (RING_SLOTS + 1) * len(batch.order) * plan.padded
    return plan.packed_size + CHUNK * plan.operand_stride + ledgers + carried


@entry_point
def backward(
    plan: Plan,
    batch: Batch,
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
    """Add to `d_x`, `d_weight` and `d_gate_weight`, and fill `d_state`. An empty `d_x` or `d_state` is skipped.

    `d_weight` has rows of whole vectors: those of the weight, then one of the bias for each layer.
    `filled` counts the rows in each ledger, from zero.
    """
    width, padded, record = plan.width, plan.padded, plan.record
    stride, z_stride = plan.operand_stride, plan.z_stride
    tape, packed, gates = aligned(start_of(tape_memory)), aligned(start_of(scratch)), start_of(gate_weight)
    d_operands = packed + plan.packed_size
    ledgers, ledger_size = d_operands + CHUNK * stride, CHUNK * (stride + z_stride)
    carried = ledgers + len(plan.layers) * ledger_size
    clear(carried, len(plan.layers) * (RING_SLOTS + 1) * len(batch.order) * padded)
    for layer in plan.layers:
        _pack_transposed(layer, weight, _unwanted(plan, layer, d_x), packed + layer.packed)

    for step in range(batch.steps - 1, -1, -1):
        if step >= plan.delay:
            for place in range(len(plan.outputs)):
                d_h = _d_h_before(plan, batch, carried, plan.layers[plan.outputs[place]], step + 1)
                for row in range(batch.running[step]):
                    d_output = element(plan, batch, d_y, row, step - plan.delay) + place * width
                    add_scaled(d_h + row * padded, d_output, splat(1), width)
        for layer in plan.layers:
            running = batch.running[step + layer.drain] if step >= layer.hold else 0
            ledger, skip = ledgers + layer.index * ledger_size, _unwanted(plan, layer, d_x)
            for first in range(0, running, CHUNK):
                count = min(CHUNK, running - first)
                if filled[layer.index] + count > CHUNK:
                    _settle(plan, layer, ledger, filled[layer.index], d_weight)
                    filled[layer.index] = 0
                operands = ledger + filled[layer.index] * stride
                d_z = ledger + (CHUNK * stride + filled[layer.index] * z_stride)
                filled[layer.index] += count

                before = record_before(plan, batch, tape, layer, step, first)
                after = record_before(plan, batch, tape, layer, step + 1, first)
                d_h = _d_h_before(plan, batch, carried, layer, step + 1) + first * padded
                d_c = _slot(plan, batch, carried, layer, _CELL_SLOT) + first * padded
                for row in range(count):
                    at, of = row * padded, row * record
                    cell_gradient(d_z + row * z_stride, d_h + at, d_c + at, before + of, after + of, width, padded)
                gather(plan, batch, layer, step, first, count, x, gates, tape, operands)
                shape = count, layer.fan_in - skip, 4 * width
                weights = packed + layer.packed, 4 * width * PANEL, PANEL
                earlier = record_before(plan, batch, tape, layer, step - 1, first), count * record
                multiply(shape, (d_z, z_stride, 1), weights, (d_operands + skip, stride, False), earlier)
                _through_gates(plan, layer, count, operands, d_operands, skip, gates, start_of(d_gate_weight))
                _scatter(plan, batch, layer, step, first, count, d_operands, carried, d_x)

    for layer in plan.layers:
        _settle(plan, layer, ledgers + layer.index * ledger_size, filled[layer.index], d_weight)
        for part in range(len(d_state)):
            initial = _slot(plan, batch, carried, layer, _CELL_SLOT * part)
            for row in range(len(batch.order)):
                copy(start_of(d_state[part, layer.index, batch.order[row]]), initial + row * padded, width)


@inlined
def _slot(plan: Plan, batch: Batch, carried: Pointer, layer: Layer, slot: int) -> Pointer:
    return carried + (layer.index * (RING_SLOTS + 1) + slot) * len(batch.order) * plan.padded


@inlined
def _d_h_before(plan: Plan, batch: Batch, carried: Pointer, layer: Layer, step: int) -> Pointer:
    """The gradient of a layer's h before `step`. Those of a held layer add up in the initial state's slot."""
    return _slot(plan, batch, carried, layer, 1 + step % 2 if step > layer.hold else 0)


@inlined
def _unwanted(plan: Plan, layer: Layer, d_x: Floats) -> int:
    """How many of the operand's first columns need no gradient."""
    span = plan.spans[layer.first_span]
    return span.size if span.source == INPUT and len(d_x) == 0 else 0


@inlined
def _pack_transposed(layer: Layer, weight: Floats, skip: int, packed: Pointer) -> None:
    depth, columns = weight.shape[1], layer.fan_in - skip
    for column in range(0, columns, PANEL):
        used, rows = min(PANEL, columns - column), start_of(weight) + (layer.first_row + skip + column) * depth
        for k in range(depth):
            to = packed + (column * depth + k * PANEL)
            clear(to, PANEL)
            for lane in range(used):
                to[lane] = rows[lane * depth + k]


@routine
def _settle(plan: Plan, layer: Layer, ledger: Pointer, depth: int, d_weight: Floats) -> None:
    """Empty a ledger into the gradients of the layer's weights and bias."""
    stride, columns = plan.operand_stride, 4 * plan.width
    d_z, d_row = (ledger + CHUNK * stride, PANEL, plan.z_stride), d_weight.shape[1]
    weights = start_of(d_weight) + layer.first_row * d_row
    bias = start_of(d_weight) + (len(d_weight) - len(plan.layers) + layer.index) * d_row
    multiply((layer.fan_in, columns, depth), (ledger, 1, stride), d_z, (weights, d_row, True), (weights, 0))
    multiply((1, columns, depth), (ledger + layer.fan_in, 1, stride), d_z, (bias, d_row, True), (bias, 0))


@inlined
def _through_gates(
    plan: Plan,
    layer: Layer,
    count: int,
    operands: Pointer,
    d_operands: Pointer,
    skip: int,
    gates: Pointer,
    d_gates: Pointer,
) -> None:
    """Take the gradient of each gated span back to its source, to what its gate reads, and to the gate's weights."""
    column, size = layer.gate_column, layer.gate_size
    unwanted = max(skip - column, 0)
    for span in plan.spans[layer.first_span : layer.end_span]:
        if span.gate != UNGATED:
            gate, d_gate = gates + span.gate, d_gates + span.gate
            for row in range(count):
                operand, d_operand = operands + row * plan.operand_stride, d_operands + row * plan.operand_stride
                g = opening(layer, operand, gate)
                # The operand holds g * h, which supplies the g of the sigmoid's derivative g * (1 - g).
                d_logit = (1 - g) * dot(d_operand + span.column, operand + span.column, plan.width)
                scale(d_operand + span.column, g, plan.width)
                add_scaled(d_operand + (column + unwanted), gate + unwanted, d_logit, size - unwanted)
                add_scaled(d_gate, operand + column, d_logit, size)
                add_scaled(d_gate + size, operand + layer.fan_in, d_logit, 1)


@inlined
def _scatter(
    plan: Plan,
    batch: Batch,
    layer: Layer,
    step: int,
    first: int,
    count: int,
    d_operands: Pointer,
    carried: Pointer,
    d_x: Floats,
) -> None:
    """The reverse of `gather`: add each span's gradient to its source's."""
    stride, padded = plan.operand_stride, plan.padded
    for span in plan.spans[layer.first_span : layer.end_span]:
        d_span, size = d_operands + span.column, span.size
        if span.source != INPUT:
            d_h = _d_h_before(plan, batch, carried, plan.layers[span.source], step) + first * padded
            for row in range(count):
                add_scaled(d_h + row * padded, d_span + row * stride, splat(1), size)
        elif len(d_x):
            for row in range(count):
                if step < batch.lengths[first + row]:
                    add_scaled(element(plan, batch, d_x, first + row, step), d_span + row * stride, splat(1), size)

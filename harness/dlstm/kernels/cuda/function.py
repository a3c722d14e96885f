"""The Triton kernels as a differentiable torch function.

Whatever does not depend on the step before stays out of the time loop, as one product over all steps: the inputs'
projection, and every gradient of a weight.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from dlstm.kernels.alignment import from_steps, to_steps
from dlstm.kernels.cuda.backward import backward
from dlstm.kernels.cuda.forward import forward
from dlstm.kernels.cuda.tables import IndexTables, tables_for
from dlstm.kernels.cuda.tiles import TILE
from dlstm.kernels.precision import product_precision
from dlstm.spec.wiring import Wiring

# Up to here a program runs the whole time loop for its 16 sequences. A larger network is spread over many programs,
# and then each step is a launch: they cannot wait for each other, since other trials may hold the rest of the GPU.
PERSISTENT_GROUPS = 12
FORWARD_DEPTH = 16
BACKWARD_DEPTH = 32


class KernelLaunch(NamedTuple):
    """How a wiring is run. Networks with equal launches share their compiled code."""

    persistent: bool
    groups: int  # in a tile
    gated: bool
    precision: str

    def options(self, depth: int) -> dict[str, Any]:
        """The keywords for launching a kernel whose products have this depth."""
        constants = {"GROUPS": self.groups, "DEPTH": depth, "GATED": self.gated, "PRECISION": self.precision}
        return constants | {"num_warps": self.groups, "num_stages": 2, "enable_fp_fusion": True}


def launch_for(wiring: Wiring, x: Tensor) -> KernelLaunch:
    """The launch for a wiring, at the precision that is set for the device of `x`."""
    groups = wiring.layers * _groups(wiring.width)
    persistent = groups <= PERSISTENT_GROUPS
    groups_in_a_tile = 8 if persistent and groups > 4 else 4
    return KernelLaunch(persistent, groups_in_a_tile, wiring.gate_size > 0, product_precision(x))


def recurrence(
    wiring: Wiring,
    x: Tensor,
    lengths: Tensor | None,
    state: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    gate_weight: Tensor | None,
) -> Tensor:
    """The outputs (batch, time, output_size), for the arguments of `dlstm.models.reference.recurrence`."""
    tables = tables_for(wiring, x.device)
    launch = launch_for(wiring, x)
    steps = to_steps(wiring, x, lengths)
    with torch.autocast(x.device.type, enabled=False):
        rows = pad(weight, (0, 0, 0, 1))  # with the zeros that spare slots index
        drive = steps @ _picked(rows, tables.input_rows).flatten(1)
        drive = pad(drive, (0, bias.numel() - drive.shape[2])) + bias.flatten()
        gate_drive = None
        gate_weights = None
        if gate_weight is not None:
            values = pad(gate_weight, (0, 1))
            gate_bias = _picked(values, tables.gate_bias) + tables.ungated_logit
            gate_drive = steps @ _picked(values, tables.gate_on_input).flatten(1) + gate_bias.flatten()
            gate_weights = _picked(values, tables.gate_on_state)
        blocks = _picked(rows, tables.block_rows)
        hs = _TritonRecurrence.apply(tables, launch, state, drive, blocks, gate_drive, gate_weights)
    return from_steps(wiring, hs[1:], lengths)


class _TritonRecurrence(torch.autograd.Function):
    """The time loop alone. The kernel `forward` gives the shapes of its tensors."""

    @staticmethod
    def forward(ctx: Any, tables: IndexTables, launch: KernelLaunch, state: Tensor | None, *tensors: Any) -> Tensor:
        """h as (steps + 1, batch, layers, width). `tensors` are drive, blocks, gate_drive and gate_weights."""
        # An ungated kernel never touches the gates' arrays, so any tensor stands in for them.
        stand_in = tensors[1]
        drive, blocks, gate_drive, gate_weights = (stand_in if each is None else each.contiguous() for each in tensors)
        steps, batch, _ = drive.shape
        layers, slots, width, _ = blocks.shape
        hs, cs = (drive.new_empty(steps + 1, batch, layers, width) for _ in range(2))
        if state is None:
            hs[0] = 0
            cs[0] = 0
        else:
            hs[0], cs[0] = state.transpose(1, 2)
        gates = torch.empty_like(drive)
        openings = drive.new_zeros(steps, batch, layers, slots) if launch.gated else blocks

        arrays = drive, gate_drive, blocks, gate_weights, tables.sources, tables.hold, hs, cs, gates, openings
        ranges = [(0, steps)] if launch.persistent else [(step, step + 1) for step in range(steps)]
        _run(forward, launch, FORWARD_DEPTH, arrays, (batch, layers, slots, width), ranges)
        ctx.save_for_backward(blocks, gate_weights, hs, cs, gates, openings)
        ctx.tables = tables
        ctx.launch = launch
        return hs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        """The gradients of the arguments of `forward`, from `d_output` (steps + 1, batch, layers, width)."""
        blocks, gate_weights, hs, cs, gates, openings = ctx.saved_tensors
        tables = ctx.tables
        launch = ctx.launch
        steps, batch, _ = gates.shape
        layers, slots, width, _ = blocks.shape
        d_hs = d_output.clone(memory_format=torch.contiguous_format)
        d_c = torch.zeros_like(cs[0])
        d_drive = torch.empty_like(gates)
        d_logits = hs.new_zeros(steps, batch, layers, slots, _groups(width)) if launch.gated else blocks

        arrays = (
            blocks,
            gate_weights,
            tables.readers,
            tables.hold,
            hs,
            cs,
            gates,
            openings,
            d_hs,
            d_c,
            d_drive,
            d_logits,
        )
        _run(backward, launch, BACKWARD_DEPTH, (*arrays, steps), (batch, layers, slots, width), _phases(steps, launch))

        d_state = torch.stack([d_hs[0], d_c]).transpose(1, 2) if ctx.needs_input_grad[2] else None
        before = hs[:-1].flatten(0, 1)  # (positions, layers, width)
        read = before.index_select(1, tables.sources.flatten().clamp(min=0)).unflatten(1, (layers, slots))
        d_gate_drive = None
        d_gate_weights = None
        if launch.gated:
            read *= openings.flatten(0, 1)[..., None]
            d_gate_drive = d_logits.sum(4).flatten(2)
            gate_inputs = torch.stack([before.roll(1, dims=1), before], dim=2)
            d_gate_weights = torch.einsum("pls,plkw->lskw", d_gate_drive.view(-1, layers, slots), gate_inputs)
        d_blocks = _summed_products(read.flatten(2), d_drive.view(-1, layers, 4 * width), launch).view(blocks.shape)
        return None, None, d_state, d_drive, d_blocks, d_gate_drive, d_gate_weights


def _phases(steps: int, launch: KernelLaunch) -> list[tuple[int, int]]:
    """The first phase and the end phase of each launch of the backward kernel."""
    end = 2 * steps + 2
    if launch.persistent:
        return [(1, end)]
    together = 1 if launch.gated else 2
    return [(1, 2), *((phase, phase + together) for phase in range(2, end, together))]


def _summed_products(left: Tensor, right: Tensor, launch: KernelLaunch) -> Tensor:
    """For each layer, left.T @ right: (positions, layers, m) and (positions, layers, n) -> (layers, m, n).

    One product for each layer lets cuBLAS split that long sum.
    """
    if launch.precision == "bf16":
        left = left.bfloat16()
        right = right.bfloat16()
    return torch.stack([left[:, layer].T @ right[:, layer] for layer in range(left.shape[1])]).float()


def _run(
    kernel: Any,
    launch: KernelLaunch,
    depth: int,
    arrays: tuple[Any, ...],
    sizes: tuple[int, ...],
    ranges: list[tuple[int, int]],
) -> None:
    """Launch a kernel once for each of the `ranges` of steps or phases. `sizes` are batch, layers, slots and width."""
    batch, layers, _, width = sizes
    tiles = math.ceil(layers * _groups(width) / launch.groups)
    grid = (_groups(batch), 1 if launch.persistent else tiles)
    with torch.cuda.device_of(arrays[0]):
        for bounds in ranges:
            kernel[grid](*arrays, *sizes, *bounds, **launch.options(depth))


def _groups(size: int) -> int:
    """The number of groups of 16 that cover `size`."""
    return math.ceil(size / TILE.value)


def _picked(values: Tensor, indices: Tensor) -> Tensor:
    """`values[indices]`, but with a gradient that need not sort the indices."""
    return values.index_select(0, indices.flatten()).unflatten(0, indices.shape)

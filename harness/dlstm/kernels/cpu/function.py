"""The kernel as a differentiable torch function."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from dlstm.kernels.cpu.backward import backward, backward_scratch
from dlstm.kernels.cpu.compiler import LANES
from dlstm.kernels.cpu.forward import forward, forward_scratch
from dlstm.kernels.cpu.layout import Batch, Floats, Plan, plan_for, round_up, schedule, tape_size, workspace
from dlstm.spec.wiring import Wiring

Result = TypeVar("Result")

_WORK_FOR_A_THREAD = 30_000_000  # multiply-adds; any fewer take less time than starting one
_ROWS_FOR_A_THREAD = 4
_NO_STATE = np.empty((0, 0, 0, 0), np.float32)
_NO_SEQUENCES = np.empty((0, 0, 0), np.float32)


def recurrence(
    wiring: Wiring, x: Tensor, lengths: Tensor | None, state: Tensor | None, *parameters: Tensor
) -> Tensor:
    """See `dlstm.models.reference.recurrence`."""
    differentiable = (x, *parameters) if state is None else (x, state, *parameters)
    keep_tape = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in differentiable)
    return _Recurrence.apply(plan_for(wiring), lengths, keep_tape, x, state, *parameters)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, plan: Plan, lengths: Tensor | None, keep_tape: bool, x: Tensor, state: Tensor | None, *rest: Tensor
    ) -> Tensor:
        inputs, parameters = _array(x), [_array(parameter) for parameter in rest]
        initial = _NO_STATE if state is None else _array(state)
        allocate = np.empty if lengths is None else np.zeros
        y = allocate((*x.shape[:2], len(plan.outputs) * plan.width), np.float32)
        shares = _shares(plan, inputs, lengths, parameters[0].size, keep_tape)

        def run(batch: Batch) -> Tensor:
            tape = workspace(tape_size(plan, batch))
            forward(plan, batch, inputs, initial, *parameters, y, tape, workspace(forward_scratch(plan)))
            return torch.from_numpy(tape)

        # As saved tensors, the tapes are freed by the backward pass, even if the loss is kept.
        ctx.save_for_backward(x, *rest, *_in_parallel(run, shares))
        ctx.plan, ctx.shares = plan, shares
        return torch.from_numpy(y)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, gate_weight, *tapes = map(_array, ctx.saved_tensors)
        plan, d_y, (rows, columns) = ctx.plan, _array(d_output), weight.shape
        wants_x, wants_state = ctx.needs_input_grad[3:5]
        d_x = np.zeros(x.shape, np.float32) if wants_x else _NO_SEQUENCES
        d_state = np.zeros((2, len(bias), len(x), plan.width), np.float32) if wants_state else _NO_STATE

        def blank() -> tuple[Floats, Floats]:
            return np.zeros((rows + len(bias), round_up(columns, LANES)), np.float32), np.zeros_like(gate_weight)

        def run(share: tuple[Batch, Floats]) -> tuple[Floats, Floats]:
            (batch, tape), sums = share, blank()
            scratch, filled = workspace(backward_scratch(plan, batch)), np.zeros(len(bias), np.int64)
            backward(plan, batch, x, weight, gate_weight, d_y, d_x, d_state, *sums, tape, scratch, filled)
            return sums

        parts = _in_parallel(run, list(zip(ctx.shares, tapes, strict=True))) or [blank()]
        d_weight, d_gate_weight = (reduce(np.add, part) for part in zip(*parts, strict=True))
        gradients = d_x, d_state, d_weight[:rows, :columns], d_weight[rows:, :columns], d_gate_weight
        wanted = zip(gradients, ctx.needs_input_grad[3:], strict=True)
        return None, None, None, *(torch.from_numpy(gradient) if wants else None for gradient, wants in wanted)


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().numpy()


def _shares(plan: Plan, x: Floats, lengths: Tensor | None, weights: int, keep_tape: bool) -> list[Batch]:
    """The batch's non-empty sequences, dealt out among as many of torch's threads as they can keep busy."""
    sizes = np.full(len(x), x.shape[1]) if lengths is None else lengths.numpy()
    order = (-sizes).argsort(kind="stable")[: np.count_nonzero(sizes)]
    threads = min(torch.get_num_threads(), len(order))
    if threads > 1:
        work = int(sizes.sum()) * weights
        threads = max(1, min(threads, work // _WORK_FOR_A_THREAD, len(order) // _ROWS_FOR_A_THREAD))
    dealt = [order[thread::threads].copy() for thread in range(threads)]
    return [schedule(plan, rows, sizes[rows], keep_tape) for rows in dealt]


def _in_parallel(run: Callable[[Any], Result], shares: Sequence[Any]) -> list[Result]:
    if len(shares) < 2:
        return [run(share) for share in shares]
    with ThreadPoolExecutor(len(shares) - 1) as pool:
        others = pool.map(run, shares[1:])
        return [run(shares[0]), *others]

"""The kernel as a differentiable torch function."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlstm.kernels.cpu.backward import backward, backward_scratch
from dlstm.kernels.cpu.compiler import LANES
from dlstm.kernels.cpu.forward import forward, forward_scratch
from dlstm.kernels.cpu.layout import Batch, Floats, Integers, plan_for, round_up, schedule, tape_size, workspace
from dlstm.kernels.threads import in_parallel
from dlstm.spec.wiring import Wiring
from dlstm.support.errors import DlstmError

_WORK_FOR_A_THREAD = 30_000_000  # multiply-adds; any fewer take less time than starting one
_ROWS_FOR_A_THREAD = 4
_NO_STATE = np.empty((0, 0, 0, 0), np.float32)
_NO_SEQUENCES = np.empty((0, 0, 0), np.float32)
_NO_GATES = np.empty(0, np.float32)


def recurrence(
    wiring: Wiring,
    x: Tensor,
    lengths: Tensor | None,
    state: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    gate_weight: Tensor | None,
) -> Tensor:
    """See `dlstm.models.reference.recurrence`."""
    return _Recurrence.apply((wiring, lengths, torch.is_grad_enabled()), x, state, weight, bias, gate_weight)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Wiring, Tensor | None, bool], *tensors: Any) -> Tensor:
        wiring, lengths, grad_enabled = call
        x, state, weight, bias, gates = map(_array, tensors, (None, _NO_STATE, None, None, _NO_GATES))
        plan, keep_tape, shape = plan_for(wiring), grad_enabled and any(ctx.needs_input_grad), x.shape[:2]
        if lengths is None:
            y = np.empty((*shape, wiring.output_size), np.float32)
            shares = _even_shares(wiring, shape, torch.get_num_threads(), keep_tape)
        else:
            y = np.zeros((*shape, wiring.output_size), np.float32)
            shares = _shares(wiring, lengths.numpy(), torch.get_num_threads(), keep_tape)

        def run(batch: Batch) -> Floats:
            tape = workspace(tape_size(plan, batch))
            forward(plan, batch, x, state, weight, bias, gates, y, tape, workspace(forward_scratch(plan)))
            return tape

        # As saved tensors, the tapes are freed by the backward pass, even if the loss is kept.
        ctx.save_for_backward(*tensors[::2], *map(torch.from_numpy, in_parallel(run, shares)))
        ctx.plan, ctx.shares = plan, shares
        return torch.from_numpy(y)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise DlstmError('The CPU kernel has no second derivative. Build the network with backend="reference".')
        x, weight, gates, *tapes = (_array(tensor, _NO_GATES) for tensor in ctx.saved_tensors)
        plan, d_y, wanted = ctx.plan, _array(d_output), ctx.needs_input_grad[1:]
        (rows, columns), layers = weight.shape, len(plan.layers)
        d_x = np.zeros(x.shape, np.float32) if wanted[0] else _NO_SEQUENCES
        d_state = np.zeros((2, layers, len(x), plan.width), np.float32) if wanted[1] else _NO_STATE
        # Each thread has its own sums.
        d_weights = np.zeros((max(len(tapes), 1), rows + layers, round_up(columns, LANES)), np.float32)
        d_gates = np.zeros((len(d_weights), len(gates)), np.float32)

        def run(share: int) -> None:
            batch, sums = ctx.shares[share], (d_weights[share], d_gates[share])
            scratch, filled = workspace(backward_scratch(plan, batch)), np.zeros(layers, np.int64)
            backward(plan, batch, x, weight, gates, d_y, d_x, d_state, *sums, tapes[share], scratch, filled)

        in_parallel(run, range(len(tapes)))
        parts = d_weights[..., :columns], d_gates  # the lanes past `columns` hold rubbish
        d_weight, d_gate = (each.sum(0) if len(each) > 1 else each[0] for each in parts)
        gradients = d_x, d_state, d_weight[:rows], d_weight[rows:], d_gate
        return None, *(torch.from_numpy(each) if wants else None for each, wants in zip(gradients, wanted, strict=True))


def _array(tensor: Tensor | None, absent: Any = None) -> Floats:
    # Autograd is off in both passes, so even a parameter converts without `detach`.
    return absent if tensor is None else tensor.contiguous().numpy()


def _shares(wiring: Wiring, lengths: Integers, threads: int, keep_tape: bool) -> list[Batch]:
    """The batch's non-empty sequences, dealt out among as many threads as they can keep busy."""
    order = (-lengths).argsort(kind="stable")[: np.count_nonzero(lengths)]
    threads = min(threads, len(order))
    if threads > 1:
        work = int(lengths.sum()) * wiring.parameter_count
        threads = max(1, min(threads, work // _WORK_FOR_A_THREAD, len(order) // _ROWS_FOR_A_THREAD))
    dealt = [order[thread::threads].copy() for thread in range(threads)]
    return [schedule(plan_for(wiring), rows, lengths[rows], keep_tape) for rows in dealt]


@lru_cache(maxsize=64)
def _even_shares(wiring: Wiring, shape: tuple[int, int], threads: int, keep_tape: bool) -> list[Batch]:
    return _shares(wiring, np.full(*shape), threads, keep_tape)

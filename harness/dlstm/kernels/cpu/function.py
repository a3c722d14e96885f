"""The kernel as a differentiable torch function."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlstm.kernels.cpu.backward import backward, backward_scratch
from dlstm.kernels.cpu.compiler import LANES
from dlstm.kernels.cpu.forward import forward, forward_scratch
from dlstm.kernels.cpu.layout import (
    BatchSchedule,
    Floats,
    Integers,
    layout_for,
    round_up,
    schedule_for,
    tape_size,
    workspace,
)
from dlstm.kernels.threads import in_parallel
from dlstm.spec.wiring import Wiring
from dlstm.support.errors import DlstmError

_WORK_FOR_A_THREAD = 30_000_000  # multiply-adds; any fewer take less time than starting one
_ROWS_FOR_A_THREAD = 4
# Empty arrays stand for absent ones, so that one compiled version of each pass serves every call.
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
    """The outputs (batch, time, output_size), for the arguments of `dlstm.models.reference.recurrence`."""
    return _CpuRecurrence.apply((wiring, lengths, torch.is_grad_enabled()), x, state, weight, bias, gate_weight)


class _CpuRecurrence(torch.autograd.Function):
    """Runs the compiled passes on NumPy views of the tensors, with a share of the batch for each thread."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Wiring, Tensor | None, bool], *tensors: Any) -> Tensor:
        """`call` holds the arguments that have no gradient, and `tensors` are x, state, weight, bias, gate_weight."""
        wiring, lengths, grad_enabled = call
        x_tensor, _, weight_tensor, _, gate_tensor = tensors
        x, state, weight, bias, gates = map(_array, tensors, (None, _NO_STATE, None, None, _NO_GATES))
        layout = layout_for(wiring)
        keep_tape = grad_enabled and any(ctx.needs_input_grad)
        batch_size, time, _ = x.shape
        if lengths is None:
            y = np.empty((batch_size, time, wiring.output_size), np.float32)
            shares = _full_length_shares(wiring, batch_size, time, torch.get_num_threads(), keep_tape)
        else:
            y = np.zeros((batch_size, time, wiring.output_size), np.float32)
            shares = _shares(wiring, lengths.numpy(), torch.get_num_threads(), keep_tape)

        def run(share: BatchSchedule) -> Floats:
            tape = workspace(tape_size(layout, share))
            forward(layout, share, x, state, weight, bias, gates, y, tape, workspace(forward_scratch(layout)))
            return tape

        tapes = in_parallel(run, shares)
        # As saved tensors, the tapes are freed by the backward pass, even if the loss is kept.
        ctx.save_for_backward(x_tensor, weight_tensor, gate_tensor, *map(torch.from_numpy, tapes))
        ctx.layout = layout
        ctx.shares = shares
        return torch.from_numpy(y)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        """The gradients of the arguments of `forward`, from `d_output` (batch, time, output_size)."""
        if torch.is_grad_enabled():
            raise DlstmError('The CPU kernel has no second derivative. Build the network with backend="reference".')
        x, weight, gates, *tapes = (_array(tensor, _NO_GATES) for tensor in ctx.saved_tensors)
        layout = ctx.layout
        layers = len(layout.layers)
        rows, columns = weight.shape
        needed = ctx.needs_input_grad[1:]  # for x, state, weight, bias, gate_weight
        d_y = _array(d_output)
        d_x = np.zeros(x.shape, np.float32) if needed[0] else _NO_SEQUENCES
        d_state = np.zeros((2, layers, len(x), layout.width), np.float32) if needed[1] else _NO_STATE
        # Each share has its own sums. There is no share if every sequence is empty.
        d_weights = np.zeros((max(len(tapes), 1), rows + layers, round_up(columns, LANES)), np.float32)
        d_gates = np.zeros((len(d_weights), len(gates)), np.float32)

        def run(index: int) -> None:
            share = ctx.shares[index]
            sums = d_weights[index], d_gates[index]
            scratch = workspace(backward_scratch(layout, share))
            filled = np.zeros(layers, np.int64)
            backward(layout, share, x, weight, gates, d_y, d_x, d_state, *sums, tapes[index], scratch, filled)

        in_parallel(run, range(len(tapes)))
        d_weight = _sum_of_shares(d_weights[..., :columns])  # the lanes past `columns` hold rubbish
        gradients = d_x, d_state, d_weight[:rows], d_weight[rows:], _sum_of_shares(d_gates)
        return None, *(torch.from_numpy(each) if need else None for each, need in zip(gradients, needed, strict=True))


def _array(tensor: Tensor | None, absent: Any = None) -> Floats:
    """A tensor's values as a contiguous array, or `absent` for None."""
    # Autograd is off in both passes, so even a parameter converts without `detach`.
    return absent if tensor is None else tensor.contiguous().numpy()


def _sum_of_shares(sums: Floats) -> Floats:
    """(shares, ...) -> (...), without a copy if there is only one."""
    return sums.sum(0) if len(sums) > 1 else sums[0]


def _shares(wiring: Wiring, lengths: Integers, threads: int, keep_tape: bool) -> list[BatchSchedule]:
    """The non-empty sequences of `lengths` (batch,), dealt out among as many threads as they can keep busy."""
    longest_first = (-lengths).argsort(kind="stable")[: np.count_nonzero(lengths)]
    threads = min(threads, len(longest_first))
    if threads > 1:
        work = int(lengths.sum()) * wiring.parameter_count
        threads = max(1, min(threads, work // _WORK_FOR_A_THREAD, len(longest_first) // _ROWS_FOR_A_THREAD))
    orders = [longest_first[thread::threads].copy() for thread in range(threads)]
    return [schedule_for(layout_for(wiring), order, lengths[order], keep_tape) for order in orders]


@lru_cache(maxsize=64)
def _full_length_shares(wiring: Wiring, batch: int, time: int, threads: int, keep_tape: bool) -> list[BatchSchedule]:
    """The shares of a batch in which every sequence has `time` inputs."""
    return _shares(wiring, np.full(batch, time), threads, keep_tape)

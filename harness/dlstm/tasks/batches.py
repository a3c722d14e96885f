"""A split as tensors on one device, and batches of it."""

import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlstm.tasks.data import Split
from dlstm.tasks.objectives import Objective

_CPU_STEPS, _GPU_STEPS = 8192, 32768  # in an evaluation batch: few enough for the cache, or enough to fill a GPU


def as_tensor(array: NDArray[Any]) -> Tensor:
    """Without a copy, although arrays in Ray's object store are read-only: nothing here writes to them."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def take_padded(starts: Tensor, longest: int, *series: Tensor) -> list[Tensor]:
    """`longest` steps of each series from each start. Past a sequence's own end they are arbitrary."""
    positions = (starts[:, None] + torch.arange(longest, device=starts.device)).clamp_(max=len(series[0]) - 1)
    return [steps.index_select(0, positions.view(-1)).view(*positions.shape, *steps.shape[1:]) for steps in series]


def needs_fixed_shapes(tensor: Tensor) -> bool:
    """A CUDA graph replays one set of shapes, so on a GPU no shape may depend on a tensor's values."""
    return not tensor.is_cpu


class Batch(NamedTuple):
    inputs: Tensor  # (batch, time, ...)
    targets: Tensor  # (batch, time), with the objective's `unscored` past each end
    lengths: Tensor | None  # None: all are whole


class BatchIndices(NamedTuple):
    """A batch before it is gathered. Its shape is known on the host."""

    batches: "Batches"
    sequences: Tensor
    longest: int

    def take(self) -> Batch:
        return self.batches.take(self.sequences, self.longest)


class Uploader:
    """Puts arrays on a device, each once, although several splits may share it."""

    def __init__(self, device: str | torch.device = "cpu") -> None:
        self.device = torch.device(device)
        self._done: dict[int, tuple[NDArray[Any], Tensor]] = {}

    def __call__(self, array: NDArray[Any]) -> Tensor:
        if id(array) not in self._done:
            self._done[id(array)] = array, as_tensor(array).to(self.device)
        return self._done[id(array)][1]


class Batches:
    def __init__(self, split: Split, objective: Objective, upload: Uploader) -> None:
        self._inputs, self._targets = upload(split.inputs), upload(split.targets)
        self._starts, self._lengths = upload(split.starts), upload(split.lengths)
        self._scored = None if split.scored is None else upload(split.scored)
        self._unscored, self._device, self._host_lengths = objective.unscored, upload.device, split.lengths
        self._longest, self._is_even = int(split.lengths.max()), np.ptp(split.lengths) == 0
        # Equal sequences that lie end to end are the rows of a matrix, which is much quicker to take from.
        tiled = self._is_even and np.array_equal(split.starts, np.arange(0, len(split.inputs), self._longest))
        self._rows = [steps.unflatten(0, (len(split), -1)) for steps in (self._inputs, self._targets) if tiled]

    def shuffled(self, batch_size: int, generator: torch.Generator) -> list[BatchIndices]:
        order = torch.randperm(len(self._starts), generator=generator)
        longest = np.maximum.reduceat(self._host_lengths[order.numpy()], np.arange(0, len(order), batch_size))
        parts = zip(order.to(self._device).split(batch_size), longest.tolist(), strict=True)
        return [BatchIndices(self, sequences, self._padded(length)) for sequences, length in parts]

    @cached_property
    def by_length(self) -> list[BatchIndices]:
        """Every sequence once, with little padding."""
        order, selections, done = np.argsort(-self._host_lengths, kind="stable"), [], 0
        on_device = torch.from_numpy(order).to(self._device)
        steps = _CPU_STEPS if self._inputs.is_cpu else _GPU_STEPS
        while done < len(order):
            longest = self._padded(int(self._host_lengths[order[done]]))
            count = max(steps // longest, 1)
            selections.append(BatchIndices(self, on_device[done : done + count], longest))
            done += count
        return selections

    def take(self, sequences: Tensor, longest: int) -> Batch:
        if self._rows:
            inputs, targets = (rows.index_select(0, sequences) for rows in self._rows)
        else:
            inputs, targets = take_padded(self._starts.index_select(0, sequences), longest, self._inputs, self._targets)
        if not targets.is_floating_point():
            targets = targets.long()
        lengths = None if self._is_even else self._lengths.index_select(0, sequences)
        if self._scored is not None:
            first, end = self._scored.index_select(0, sequences)[..., None].unbind(1)
            positions = torch.arange(longest, device=self._device)
            targets.masked_fill_((positions < first) | (positions >= end), self._unscored)
        elif lengths is not None:
            targets.masked_fill_(torch.arange(longest, device=self._device) >= lengths[:, None], self._unscored)
        return Batch(inputs, targets, lengths)

    def _padded(self, length: int) -> int:
        """Where each shape costs a graph, lengths go into a few buckets: 16, 24, 32, 48, 64, 96, ..."""
        if not needs_fixed_shapes(self._inputs):
            return length
        power = max(1 << (length - 1).bit_length(), 16)
        return min(power * 3 // 4 if 16 < length <= power * 3 // 4 else power, self._longest)

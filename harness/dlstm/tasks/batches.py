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

# The steps in an evaluation batch: few enough for a CPU's cache, or enough to fill a GPU.
_CPU_STEPS = 8192
_GPU_STEPS = 32768


def as_tensor(array: NDArray[Any]) -> Tensor:
    """The array as a tensor, without a copy. Arrays in Ray's object store are read-only, and nothing writes to them."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def take_padded(starts: Tensor, longest: int, *series: Tensor) -> list[Tensor]:
    """`longest` steps of each series from each start. Past a sequence's own end, the steps are arbitrary."""
    positions = (starts[:, None] + torch.arange(longest, device=starts.device)).clamp_(max=len(series[0]) - 1)
    return [steps.index_select(0, positions.view(-1)).view(*positions.shape, *steps.shape[1:]) for steps in series]


def needs_fixed_shapes(tensor: Tensor) -> bool:
    """Whether no shape may depend on the tensor's values. That is so on a GPU, where a graph replays fixed shapes."""
    return not tensor.is_cpu


class Batch(NamedTuple):
    """Sequences that are padded to one length. A task's `for_training` takes and returns one.

    Args:
        inputs: Shaped (batch, time, ...).
        targets: Shaped (batch, time, ...), with the objective's `unscored` value past each sequence's end.
        lengths: Each sequence's length, or None if none is padded.

    Example:
        >>> import torch
        >>> batch = dlstm.Batch(torch.zeros(8, 20, 3), torch.zeros(8, 20), None)
        >>> noisy = batch._replace(inputs=batch.inputs + 0.1 * torch.randn_like(batch.inputs))
    """

    inputs: Tensor
    targets: Tensor
    lengths: Tensor | None


class BatchIndices(NamedTuple):
    """The sequences of a batch, before they are gathered. The batch's shape is known without asking the device."""

    batches: "Batches"
    sequences: Tensor
    longest: int

    def take(self) -> Batch:
        """The batch itself."""
        return self.batches.take(self.sequences, self.longest)


class Uploader:
    """Puts arrays on a device, each once, although several splits may share an array."""

    def __init__(self, device: str | torch.device = "cpu") -> None:
        self.device = torch.device(device)
        self._done: dict[int, tuple[NDArray[Any], Tensor]] = {}  # the array is kept, so that its id stays its own

    def __call__(self, array: NDArray[Any]) -> Tensor:
        """The array as a tensor on the device."""
        if id(array) not in self._done:
            self._done[id(array)] = array, as_tensor(array).to(self.device)
        return self._done[id(array)][1]


class Batches:
    """One split on one device, which gives out batches for training or for evaluation."""

    def __init__(self, split: Split, objective: Objective, upload: Uploader) -> None:
        self._device = upload.device
        self._inputs, self._targets = upload(split.inputs), upload(split.targets)
        self._starts, self._lengths = upload(split.starts), upload(split.lengths)
        self._scored = None if split.scored is None else upload(split.scored)
        self._unscored = objective.unscored
        self._host_lengths = split.lengths
        self._longest = int(split.lengths.max())
        self._all_one_length = np.ptp(split.lengths) == 0
        # Equal sequences that lie end to end are the rows of a matrix, which is much quicker to take from.
        self._matrices: list[Tensor] | None = None
        fills_arrays = self._all_one_length and len(split) * self._longest == len(split.inputs)
        if fills_arrays and np.array_equal(split.starts, np.arange(0, len(split.inputs), self._longest)):
            self._matrices = [steps.unflatten(0, (len(split), -1)) for steps in (self._inputs, self._targets)]

    def shuffled(self, batch_size: int, generator: torch.Generator) -> list[BatchIndices]:
        """The batches of one training epoch: every sequence once, in a random order."""
        order = torch.randperm(len(self._starts), generator=generator)
        longest = np.maximum.reduceat(self._host_lengths[order.numpy()], np.arange(0, len(order), batch_size))
        parts = zip(order.to(self._device).split(batch_size), longest.tolist(), strict=True)
        return [BatchIndices(self, sequences, self._padded(length)) for sequences, length in parts]

    @cached_property
    def by_length(self) -> list[BatchIndices]:
        """The batches of an evaluation: every sequence once, longest first, so that there is little padding."""
        order = np.argsort(-self._host_lengths, kind="stable")
        on_device = torch.from_numpy(order).to(self._device)
        steps = _CPU_STEPS if self._inputs.is_cpu else _GPU_STEPS
        batches = []
        done = 0
        while done < len(order):
            longest = self._padded(int(self._host_lengths[order[done]]))
            count = max(steps // longest, 1)
            batches.append(BatchIndices(self, on_device[done : done + count], longest))
            done += count
        return batches

    def take(self, sequences: Tensor, longest: int) -> Batch:
        """The batch of these sequences, padded to `longest`. Padding and context have the `unscored` target."""
        if self._matrices is not None:
            inputs, targets = (matrix.index_select(0, sequences) for matrix in self._matrices)
        else:
            inputs, targets = take_padded(self._starts.index_select(0, sequences), longest, self._inputs, self._targets)
        if not targets.is_floating_point():
            targets = targets.long()
        lengths = None if self._all_one_length else self._lengths.index_select(0, sequences)
        unscored = self._unscored_positions(sequences, lengths, longest)
        if unscored is not None:
            while unscored.dim() < targets.dim():  # several targets at each step
                unscored = unscored[..., None]
            targets.masked_fill_(unscored, self._unscored)
        return Batch(inputs, targets, lengths)

    def _unscored_positions(self, sequences: Tensor, lengths: Tensor | None, longest: int) -> Tensor | None:
        if self._scored is not None:
            first, end = self._scored.index_select(0, sequences)[..., None].unbind(1)
            positions = torch.arange(longest, device=self._device)
            return (positions < first) | (positions >= end)
        if lengths is not None:
            return torch.arange(longest, device=self._device) >= lengths[:, None]
        return None

    def _padded(self, length: int) -> int:
        """Where each shape costs a CUDA graph, lengths go into a few buckets: 16, 24, 32, 48, 64, 96, ..."""
        if not needs_fixed_shapes(self._inputs):
            return length
        power_of_two = max(1 << (length - 1).bit_length(), 16)
        halfway = power_of_two * 3 // 4
        return min(halfway if 16 < length <= halfway else power_of_two, self._longest)

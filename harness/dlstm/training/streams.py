"""Where a trial's steps run, apart from those of its neighbours in the same process."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar, TypeAlias

import torch
from torch import Tensor

from dlstm.models.kernel_check import FallbackWarning
from dlstm.spec.train import TrainOptions
from dlstm.tasks.batches import BatchIndices

# It must leave its results in tensors that already exist, and on a GPU it must not wait for the device.
Step: TypeAlias = Callable[[BatchIndices], None]


def is_out_of_memory(error: BaseException) -> bool:
    signs = "out of memory", "ALLOC_FAILED", "can't allocate memory"  # from CUDA, cuBLAS or cuDNN, and the CPU
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


class TrialStream:
    """On a CPU: the trial's own random numbers and thread count. A step is done when `run` returns."""

    def __init__(self, seed: int, options: TrainOptions) -> None:
        self._options, self._random_state = options, torch.Generator().manual_seed(seed).get_state()

    def is_idle(self) -> bool:
        """Whether every step so far has finished. It never waits."""
        return True

    @contextmanager
    def turn(self) -> Iterator[None]:
        torch.set_num_threads(self._options.threads)
        torch.set_rng_state(self._random_state)
        yield
        self._random_state = torch.get_rng_state()

    def run(self, step: Step, selection: BatchIndices) -> None:
        step(selection)

    def generators(self) -> dict[str, torch.Generator]:
        """What the trial draws from during its turn."""
        return {"cpu": torch.default_generator}

    def seconds_of(self, work: Callable[[], object]) -> float:
        """On one thread, the processor's time, which other processes do not add to."""
        clock = time.thread_time if self._options.threads == 1 else time.perf_counter
        started = clock()
        work()
        return clock() - started

    def close(self) -> None:
        """Give back what the lane holds."""


class CudaTrialStream(TrialStream):
    """On a GPU: its own stream too, and a CUDA graph for each step and shape of batch."""

    _spare_streams: ClassVar[list[torch.cuda.Stream]] = []

    def __init__(self, seed: int, options: TrainOptions) -> None:
        super().__init__(seed, options)
        # Reused, because torch deals out only 32 streams and then the same ones again.
        self._stream = self._spare_streams.pop() if self._spare_streams else torch.cuda.Stream()
        self._generator = torch.Generator("cuda").manual_seed(seed)
        self._pool = torch.cuda.graph_pool_handle()  # its graphs never run at once, so they can share memory
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Tensor] | None] = {}
        self._capturable = True

    def is_idle(self) -> bool:
        return self._stream.query()

    @contextmanager
    def turn(self) -> Iterator[None]:
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = self._options.precision != "fp32"
        shared = torch.cuda.default_generators[self._stream.device.index]
        before = shared.graphsafe_get_state()
        shared.graphsafe_set_state(self._generator)
        try:
            with super().turn(), torch.cuda.stream(self._stream):
                yield
        finally:
            shared.graphsafe_set_state(before)

    def run(self, step: Step, selection: BatchIndices) -> None:
        """The first time eagerly, which compiles kernels and makes workspaces. From then on as a graph."""
        shape = step.__name__, len(selection.sequences), selection.longest, selection.batches
        if shape not in self._graphs:
            self._graphs[shape] = None
        elif self._graphs[shape] is None and self._capturable:
            self._graphs[shape] = self._capture(step, selection)
        if captured := self._graphs[shape]:
            graph, sequences = captured
            sequences.copy_(selection.sequences)
            graph.replay()
        else:
            step(selection)

    def generators(self) -> dict[str, torch.Generator]:
        return super().generators() | {"cuda": self._generator}

    def seconds_of(self, work: Callable[[], object]) -> float:
        """With the whole device to itself."""
        torch.cuda.synchronize()
        started = time.perf_counter()
        work()
        self._stream.synchronize()
        return time.perf_counter() - started

    def close(self) -> None:
        self._stream.synchronize()  # raises if the device is in an error state, which must end the worker
        self._graphs.clear()
        self._spare_streams.append(self._stream)

    def _capture(self, step: Step, selection: BatchIndices) -> tuple[torch.cuda.CUDAGraph, Tensor] | None:
        # Not `torch.cuda.graph`, which first waits for every stream on the device.
        graph, sequences = torch.cuda.CUDAGraph(), selection.sequences.clone()
        graph.capture_begin(self._pool)
        try:
            step(selection._replace(sequences=sequences))
        except Exception as error:
            with suppress(RuntimeError):  # it repeats the error
                graph.capture_end()
            if is_out_of_memory(error):
                raise
            self._capturable = False
            warnings.warn(f"A step cannot be a CUDA graph ({str(error)[:200]}). It runs eagerly.", FallbackWarning, 1)
            return None
        graph.capture_end()
        return graph, sequences

"""Where a trial's steps run, kept apart from those of the other trials in its process."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar, NamedTuple, TypeAlias

import torch
from torch import Tensor

from dlstm.models.kernel_check import FallbackWarning
from dlstm.spec.train import TrainOptions
from dlstm.tasks.batches import BatchIndices

# A step must leave its results in tensors that already exist, and on a GPU it must not wait for the device.
Step: TypeAlias = Callable[[BatchIndices], None]

_OUT_OF_MEMORY_TEXTS = ("out of memory", "ALLOC_FAILED", "can't allocate memory")  # CUDA, cuBLAS or cuDNN, the CPU


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error says that memory ran out, on any device."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return any(text in str(error) for text in _OUT_OF_MEMORY_TEXTS)


class TrialStream:
    """A trial's own random numbers and thread count, on a CPU. A step is done when `run` returns."""

    def __init__(self, seed: int, options: TrainOptions) -> None:
        self._options = options
        self._random_state = torch.Generator().manual_seed(seed).get_state()

    def is_idle(self) -> bool:
        """Whether every step so far has finished. It never waits."""
        return True

    @contextmanager
    def activated(self) -> Iterator[None]:
        """A context in which torch's global settings are this trial's. Each slice runs within one."""
        torch.set_num_threads(self._options.threads)
        torch.set_rng_state(self._random_state)
        yield
        self._random_state = torch.get_rng_state()

    def run(self, step: Step, batch: BatchIndices) -> None:
        """Run a step on a batch."""
        step(batch)

    def generators(self) -> dict[str, torch.Generator]:
        """The random generators that the trial draws from while the stream is activated, by name."""
        return {"cpu": torch.default_generator}

    def seconds_of(self, work: Callable[[], object]) -> float:
        """How long `work` takes. On one thread this is the processor's time, which other processes do not add to."""
        clock = time.thread_time if self._options.threads == 1 else time.perf_counter
        started = clock()
        work()
        return clock() - started

    def close(self) -> None:
        """Release what the stream holds."""


class _CapturedStep(NamedTuple):
    graph: torch.cuda.CUDAGraph
    sequences: Tensor  # the graph reads its batch's indices from here


class CudaTrialStream(TrialStream):
    """On a GPU, a trial also has its own CUDA stream, and a CUDA graph for each step and shape of batch."""

    # Streams are reused, because torch hands out only 32 and then the same ones again.
    _spare_streams: ClassVar[list[torch.cuda.Stream]] = []

    def __init__(self, seed: int, options: TrainOptions) -> None:
        super().__init__(seed, options)
        self._stream = self._spare_streams.pop() if self._spare_streams else torch.cuda.Stream()
        self._generator = torch.Generator("cuda").manual_seed(seed)
        self._pool = torch.cuda.graph_pool_handle()  # its graphs never run at once, so they can share memory
        self._graphs: dict[object, _CapturedStep | None] = {}  # by shape; None if that shape has only run eagerly
        self._capturable = True

    def is_idle(self) -> bool:
        """Whether the CUDA stream has finished all its work. It never waits."""
        return self._stream.query()

    @contextmanager
    def activated(self) -> Iterator[None]:
        """A context with this trial's precision, CUDA stream and GPU generator too."""
        allow_tf32 = self._options.precision != "fp32"
        torch.backends.cudnn.allow_tf32 = allow_tf32
        torch.backends.cuda.matmul.allow_tf32 = allow_tf32
        default_generator = torch.cuda.default_generators[self._stream.device.index]
        previous_state = default_generator.graphsafe_get_state()
        default_generator.graphsafe_set_state(self._generator)
        try:
            with super().activated(), torch.cuda.stream(self._stream):
                yield
        finally:
            default_generator.graphsafe_set_state(previous_state)

    def run(self, step: Step, batch: BatchIndices) -> None:
        """Queue a step. A new shape runs eagerly, which compiles kernels and makes workspaces, and then as a graph."""
        shape = (step.__name__, len(batch.sequences), batch.longest, batch.batches)
        if shape not in self._graphs:
            self._graphs[shape] = None
        elif self._graphs[shape] is None and self._capturable:
            self._graphs[shape] = self._capture(step, batch)

        captured = self._graphs[shape]
        if captured is None:
            step(batch)
        else:
            captured.sequences.copy_(batch.sequences)
            captured.graph.replay()

    def generators(self) -> dict[str, torch.Generator]:
        """The CPU's generator and the trial's own on the GPU, by name."""
        return super().generators() | {"cuda": self._generator}

    def seconds_of(self, work: Callable[[], object]) -> float:
        """How long `work` takes with the whole device to itself."""
        torch.cuda.synchronize()
        started = time.perf_counter()
        work()
        self._stream.synchronize()
        return time.perf_counter() - started

    def close(self) -> None:
        """Free the graphs, and leave the CUDA stream to a later trial."""
        self._stream.synchronize()  # raises if the device is in an error state, which must end the worker
        self._graphs.clear()
        self._spare_streams.append(self._stream)

    def _capture(self, step: Step, batch: BatchIndices) -> _CapturedStep | None:
        # `torch.cuda.graph` is not used, because it first waits for every stream on the device.
        graph = torch.cuda.CUDAGraph()
        sequences = batch.sequences.clone()
        graph.capture_begin(self._pool)
        try:
            step(batch._replace(sequences=sequences))
        except Exception as error:
            with suppress(RuntimeError):  # ending the capture repeats the error
                graph.capture_end()
            if is_out_of_memory(error):
                raise
            self._capturable = False
            warnings.warn(f"A step cannot be a CUDA graph ({str(error)[:200]}). It runs eagerly.", FallbackWarning, 1)
            return None
        graph.capture_end()
        return _CapturedStep(graph, sequences)


def stream_for(device: torch.device, seed: int, options: TrainOptions) -> TrialStream:
    """A new stream for one trial on this device."""
    if device.type == "cuda":
        return CudaTrialStream(seed, options)
    return TrialStream(seed, options)

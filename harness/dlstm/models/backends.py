"""The implementations of the recurrence, and which one a network gets."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module

import torch
from torch import Tensor

from dlstm.models.kernel_check import triton_passes_check
from dlstm.spec.wiring import Wiring
from dlstm.support.errors import SpecError

# Each module has a `recurrence` like the reference's. They load on first use, because they are slow to import.
_MODULES = {
    "numba": "dlstm.kernels.cpu.function",
    "triton": "dlstm.kernels.cuda.function",
    "cudnn": "dlstm.kernels.stock",
    "onednn": "dlstm.kernels.stock",
    "reference": "dlstm.models.reference",
}
BACKENDS = tuple(_MODULES)
_LIMITS = {
    "numba": "float32 on a CPU",
    "triton": "float32 on a GPU",
    "cudnn": "networks without gated blocks",
    "onednn": "networks without gated blocks",
}

# cuDNN takes over where a layer's own product is large enough to fill the GPU.
CUDNN_DENSE_UNITS = 192
CUDNN_STACK_WIDTH = 256
# Weights that outgrow the cache are best shared out among threads, and our kernel shares out only sequences.
ONEDNN_WEIGHTS = 4_000_000


def backend_for(wiring: Wiring, weight: Tensor, wanted: str | None) -> str:
    """The name of the back end that was `wanted`, or else of the fastest for this network, device and type."""
    if wanted is None:
        for backend in _preferred(wiring, weight):
            if _runs(backend, wiring, weight) and (backend != "triton" or triton_passes_check(wiring, weight)):
                return backend
        return "reference"
    if not _runs(wanted, wiring, weight):
        problem = f"runs {_LIMITS[wanted]}, not {wiring.pattern} in {weight.dtype} on {weight.device}."
        raise SpecError("backend", wanted, f"{problem} Leave it out to get one that does.")
    return wanted


@cache
def recurrence_of(backend: str) -> Callable[..., Tensor]:
    """A back end's `recurrence` function."""
    return import_module(_MODULES[backend]).recurrence


def _preferred(wiring: Wiring, weight: Tensor) -> tuple[str, ...]:
    """The back ends to try before the reference, the fastest first."""
    dense = len(wiring.blocks) == wiring.layers**2
    if not weight.is_cuda:
        large = weight.numel() > ONEDNN_WEIGHTS and weight.is_cpu and torch.get_num_threads() > 1
        if large and (dense or wiring.is_stack):
            return ("onednn", "numba")
        return ("numba",)
    wide_stack = wiring.is_stack and wiring.width > CUDNN_STACK_WIDTH
    if wide_stack or (dense and wiring.layers * wiring.width > CUDNN_DENSE_UNITS):
        return ("cudnn", "triton")
    return ("triton", "cudnn")


def _runs(backend: str, wiring: Wiring, weight: Tensor) -> bool:
    """Whether a back end can run a network at all."""
    if backend == "numba":
        return weight.is_cpu and weight.dtype == torch.float32
    if backend == "triton":
        return (weight.is_cuda or "TRITON_INTERPRET" in os.environ) and weight.dtype == torch.float32
    return backend == "reference" or not wiring.gate_size

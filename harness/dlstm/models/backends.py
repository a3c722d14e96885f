"""The implementations of the recurrence, and which one a tensor gets."""

from collections.abc import Callable
from functools import cache
from importlib import import_module

import torch
from torch import Tensor

from dlstm.spec.errors import SpecError

# Each module has a `recurrence` like the reference's. They load on first use, because Numba is slow to import.
_MODULES = {"numba": "dlstm.kernels.cpu.function", "reference": "dlstm.models.reference"}
BACKENDS = tuple(_MODULES)


def backend_for(weight: Tensor, wanted: str | None) -> str:
    """The back end that was asked for, or else the fastest one for this device and type."""
    fastest = "numba" if weight.is_cpu and weight.dtype == torch.float32 else "reference"
    if wanted == "numba" != fastest:
        problem = f"runs float32 on a CPU, not {weight.dtype} on {weight.device}."
        raise SpecError("backend", wanted, f"{problem} Leave it out to get one that does.")
    return wanted or fastest


@cache
def recurrence_of(backend: str) -> Callable[..., Tensor]:
    return import_module(_MODULES[backend]).recurrence

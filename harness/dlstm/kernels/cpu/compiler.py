"""How the kernel is compiled and cached, and the SIMD geometry of this processor."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numba import config, njit
from numba.core.codegen import get_host_cpu_features

Function = TypeVar("Function", bound=Callable[..., Any])


def _geometry() -> tuple[int, int]:
    """Floats in a vector, and vectors across a tile of the matrix product, whose sums must fit in registers."""
    features = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
    if "+avx512f" in features:
        return 16, 4
    if "+avx" in features:
        return 8, 2  # only 16 registers
    return 4, 4  # NEON


LANES, TILE_VECTORS = _geometry()
TILE_ROWS = 6
PANEL = LANES * TILE_VECTORS

# Python allocates all memory, so the compiled code needs no reference counts (_nrt).
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCE_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def inlined(function: Function) -> Function:
    """Compile a small helper into its callers."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def routine(function: Function) -> Function:
    """Compile a larger helper, which only compiled code calls."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, once for each install and type of processor."""
    # Numba notices changes to the function's own file only. Its cache is named after the function,
    # so a digest in the name keeps an upgrade of a helper from running stale code.
    function.__qualname__ += "_" + _SOURCE_DIGEST.hexdigest()[:12]
    return njit(cache=True, nogil=True, **_OPTIONS)(function)

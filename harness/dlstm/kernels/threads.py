"""Work on torch's own OpenMP threads. They spin between its operations, so any others would only get half a core."""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_gomp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def in_parallel(run: Callable[[Any], Result], shares: Sequence[Any]) -> list[Result]:
    """`run(share)` for each share of the work, in order. `run` must let go of the GIL for most of its time."""
    if len(shares) < 2:
        return [run(share) for share in shares]
    if _gomp_parallel is None:  # a torch without OpenMP
        with ThreadPoolExecutor(len(shares)) as pool:
            return list(pool.map(run, shares))
    waiting = enumerate(shares)  # every thread takes its next share from this one iterator
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def work(_: object) -> None:
        try:
            for index, share in waiting:
                results[index] = run(share)
        except BaseException as error:  # Ctrl-C too, which ctypes would swallow
            errors.append(error)

    # The whole team, because OpenMP ends the threads that a smaller one leaves out.
    _gomp_parallel(_Work(work), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(shares))]

"""Work on torch's own OpenMP threads. They spin between its operations, so any others would only get half a core."""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_run_team = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def in_parallel(run: Callable[[Any], Result], shares: Sequence[Any]) -> list[Result]:
    """`run` must let go of the GIL for most of its time."""
    if len(shares) < 2:
        return [run(share) for share in shares]
    if _run_team is None:  # a torch without OpenMP
        with ThreadPoolExecutor(len(shares)) as pool:
            return list(pool.map(run, shares))
    waiting, results, errors = enumerate(shares), {}, []

    def work(_: object) -> None:
        try:
            for index, share in waiting:
                results[index] = run(share)
        except BaseException as error:  # Ctrl-C too, which ctypes would swallow
            errors.append(error)

    # The whole team, because OpenMP ends the threads that a smaller one leaves out.
    _run_team(_Work(work), None, torch.get_num_threads(), 0)
    for error in errors:
        raise error
    return [results[index] for index in range(len(shares))]

"""How much memory this machine has, and Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dlstm.support.errors import SpecError


def machine_memory() -> int:
    """This machine's memory in bytes, or inside a container the container's limit."""
    import psutil  # not at the top, so that `dlstm --help` does not wait for it

    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # not Linux, or the limit is "max"
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def refuse_if_too_large(field: str, value: Any, needed: int, remedy: str) -> None:
    """Raise a SpecError about `field` if this machine has fewer than `needed` bytes of memory."""
    total = machine_memory()
    if needed > total:
        problem = f"needs about {needed / 1e9:,.1f} GB of memory, and this machine has {total / 1e9:,.1f} GB."
        raise SpecError(field, value, f"{problem} {remedy}")


@contextmanager
def light_garbage_collection() -> Iterator[None]:
    """A context for a whole process, in which Python collects garbage less often.

    By default the collector walks the large libraries' objects many times while they load, and again at exit.
    """
    gc.set_threshold(50_000, 20, 100)
    try:
        yield
    finally:
        gc.freeze()

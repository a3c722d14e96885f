"""How much memory this machine has, for refusing what cannot fit."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from dlstm.spec.errors import SpecError


def machine_memory() -> int:
    """In bytes; inside a container, its limit."""
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # not Linux, or the limit is "max"
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def refuse_if_too_large(field: str, value: Any, needed: int, remedy: str) -> None:
    if needed > (total := machine_memory()):
        problem = f"needs about {needed / 1e9:,.1f} GB of memory, and this machine has {total / 1e9:,.1f} GB."
        raise SpecError(field, value, f"{problem} {remedy}")

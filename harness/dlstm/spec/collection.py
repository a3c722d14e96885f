"""Python's garbage collector, in the processes that are dlstm's own."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def light_garbage_collection() -> Iterator[None]:
    """For a whole process. By default it walks the large libraries' objects many times as they load, and at exit."""
    gc.set_threshold(50_000, 20, 100)
    try:
        yield
    finally:
        gc.freeze()

"""Names for the variants of a task."""

from collections.abc import Mapping, Sequence
from typing import Any


def task_labels(tasks: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """Each task's name, with the options in which it differs from others of that name."""
    values: dict[tuple[str, str], set[Any]] = {}
    for name, options in tasks:
        for option, value in options.items():
            values.setdefault((name, option), set()).add(value)
    return [
        " ".join([name, *(f"{key}={value}" for key, value in options.items() if len(values[name, key]) > 1)])
        for name, options in tasks
    ]

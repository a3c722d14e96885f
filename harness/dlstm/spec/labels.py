"""Names for the variants of a task."""

from collections.abc import Mapping, Sequence
from typing import Any


def task_labels(tasks: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """A label for each task: its name, with the options in which it differs from others of that name."""
    values: dict[tuple[str, str], set[Any]] = {}
    for name, options in tasks:
        for option, value in options.items():
            values.setdefault((name, option), set()).add(value)
    labels = []
    for name, options in tasks:
        differences = [f"{option}={value}" for option, value in options.items() if len(values[name, option]) > 1]
        labels.append(" ".join([name, *differences]))
    return labels

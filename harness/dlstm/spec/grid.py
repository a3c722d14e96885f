"""Grids: a list where one value is expected means each of its values."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from dlstm.spec.fields import mapping_as_typed
from dlstm.support.errors import NO_VALUE, SpecError

MAX_TRIALS = 500_000


def alternatives(field: str, value: Any) -> list[Any]:
    """The values of a list, or a list of the one value."""
    return list(_values(field, value))


def _values(field: str, value: Any) -> Sequence[Any]:
    if not isinstance(value, list | tuple | range):
        return [value]
    if not value:
        raise SpecError(field, value, "an empty list leaves nothing to train. Give at least one value.")
    return value


def count(field: str, value: Any) -> int:
    """How many combinations `expand` gives, without making them. Stops with a SpecError once they are too many."""
    values = _values(field, value)
    total = len(values)
    refuse_too_many(field, total)
    if not any(issubclass(kind, Mapping) for kind in set(map(type, values))):  # far quicker than the loop below
        return total
    for each in values:
        if isinstance(each, Mapping):
            total += _count_in_section(field, each) - 1
            refuse_too_many(field, total)
    return total


def _count_in_section(field: str, section: Mapping[str, Any]) -> int:
    combinations = 1
    for key, item in mapping_as_typed(field, section).items():
        combinations *= count(f"{field}.{key}", item)
        refuse_too_many(field, combinations)
    return combinations


def expand(field: str, value: Any) -> list[Any]:
    """Every combination of the lists in `value`, at any depth, in the order written."""
    count(field, value)
    return _expand(field, value)


def _expand(field: str, value: Any) -> list[Any]:
    expanded: list[Any] = []
    for each in _values(field, value):
        if isinstance(each, Mapping):
            axes = {key: _expand(f"{field}.{key}", item) for key, item in mapping_as_typed(field, each).items()}
            expanded += [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        else:
            expanded.append(each)
    return expanded


def refuse_too_many(field: str, trials: int) -> None:
    """Raise a SpecError if `field` makes more trials than a sweep may have."""
    if trials > MAX_TRIALS:
        problem = f"makes at least {trials:,} trials, and the limit is {MAX_TRIALS:,}."
        remedy = "Shorten the lists, use fewer seeds, or move the architectures into `search`."
        raise SpecError(field, NO_VALUE, f"{problem} {remedy}")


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

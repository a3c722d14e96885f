"""A list where one value is expected means each of them."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from dlstm.spec.fields import mapping
from dlstm.support.errors import NO_VALUE, SpecError

MAX_TRIALS = 500_000


def alternatives(field: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | range):
        return [value]
    if not value:
        raise SpecError(field, value, "an empty list leaves nothing to train. Give at least one value.")
    return list(value)


def expand(field: str, value: Any) -> list[Any]:
    """Every combination of the lists in `value`, at any depth, in the order written."""
    expanded: list[Any] = []
    for each in alternatives(field, value):
        if isinstance(each, Mapping):
            axes = {key: expand(f"{field}.{key}", item) for key, item in mapping(field, each).items()}
            refuse_too_many(field, len(expanded) + math.prod(map(len, axes.values())))
            expanded += [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        else:
            expanded.append(each)
    return expanded


def refuse_too_many(field: str, trials: int) -> None:
    if trials > MAX_TRIALS:
        problem = f"makes {trials:,} trials, and the limit is {MAX_TRIALS:,}."
        raise SpecError(field, NO_VALUE, f"{problem} Shorten the lists, or move them into `search`.")

"""Block patterns such as `x../xx./gxx`, which say which layers of a network read which.

A row is a target layer and a column is a source layer. In code, both count from 0.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from dlstm.support.errors import SpecError

EMPTY = "."
FILLED = "x"
GATED = "g"
MAX_LAYERS = 64


def offset(target: int, source: int) -> int:
    """How many positions ahead a block looks, when only the first layer reads the input."""
    return target - source - 1


def is_extra(target: int, source: int) -> bool:
    """Whether a block is neither recurrence nor stacking."""
    return offset(target, source) not in (-1, 0)


def fill(layers: int, extra: Callable[[int, int], str]) -> str:
    """The pattern whose extra blocks are `extra(target, source)`."""
    return "/".join(
        "".join(extra(target, source) if is_extra(target, source) else FILLED for source in range(layers))
        for target in range(layers)
    )


@cache
def uniform(layers: int, *, below: str = EMPTY, above: str = EMPTY) -> str:
    """The pattern whose extra blocks are all of one kind below the diagonal, and all of one kind above it."""
    return fill(layers, lambda target, source: below if target > source else above)


def links(pattern: str) -> list[tuple[int, int]]:
    """The (target, source) of each non-empty block."""
    rows = pattern.split("/")
    return [(target, source) for target, row in enumerate(rows) for source, cell in enumerate(row) if cell != EMPTY]


def hops(starts: Iterable[int], edges: Iterable[tuple[int, int]]) -> tuple[int, ...]:
    """For each layer, the fewest edges (to, from) that lead to it from one of `starts`; all must be reachable."""
    edges = list(edges)
    distance = dict.fromkeys(starts, 0)
    while True:
        reached = {to: distance[origin] + 1 for to, origin in edges if origin in distance and to not in distance}
        if not reached:
            return tuple(distance[layer] for layer in sorted(distance))
        distance.update(reached)


def checked_pattern(field: str, value: Any) -> str:
    """The rule for a pattern. It returns the pattern in lower case, with / between its rows."""
    example = "Write rows of '.', 'x' and 'g' with '/' between them, as in x../xx./gxx."
    if not isinstance(value, str):
        raise SpecError(field, value, f"not a pattern. {example}")
    rows = re.split(r"[/\s]+", value.lower().strip("/ \t\n"))
    unknown = set("".join(rows)) - {EMPTY, FILLED, GATED}
    if unknown:
        raise SpecError(field, value, f"{min(unknown)!r} is not a kind of block. {example}")
    if len(rows) > MAX_LAYERS:
        raise SpecError(field, value, f"has {len(rows)} rows. Use at most {MAX_LAYERS} layers.")
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows):
            problem = f"row {number} has {len(row)} blocks, but there are {len(rows)} rows."
            raise SpecError(field, value, f"{problem} Give each row one block for each layer.")
    valid = fill(len(rows), lambda target, source: rows[target][source])
    if valid != "/".join(rows):
        raise SpecError(field, value, f"the diagonal and the blocks just below it must be 'x', as in {valid}.")
    return valid

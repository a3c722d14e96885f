"""Numbers and lists as they stand in sentences and cells."""

import math
from collections.abc import Mapping, Sequence
from typing import Any


def shown(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1e4 else f"{value:.0f}"
    return str(value)


def with_interval(row: Mapping[str, Any], column: str, sign: str = "") -> str:
    """Such as `0.912 ± 0.013`: the half-width to two digits, and the value to as many places."""
    value, high = row[column], row[f"{column.removesuffix('_score')}_high"]
    if value is None or high is None or high == value:
        return "-" if value is None else f"{value:{sign}.4g}"
    places = min(1 - math.floor(math.log10(high - value)), 5 - math.floor(math.log10(abs(value) or 1)))
    places = max(places, 0)
    return f"{value:{sign}.{places}f} ± {high - value:.{places}f}"


def listing(names: Sequence[str], last: str = "and", most: int = 5) -> str:
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def lookahead_text(lookahead: int | None) -> str:
    return "all" if lookahead is None else str(lookahead)

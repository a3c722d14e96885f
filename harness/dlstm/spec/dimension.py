"""One axis of a search. Every axis is a finite list, so a search can tell when it has tried everything."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dlstm.spec.fields import Rule, flag, mapping, refuse_unknown
from dlstm.spec.grid import alternatives
from dlstm.support.errors import NO_VALUE, SpecError, within

_MOST_VALUES = 512
_VALUES_A_DECADE = 16
_LINEAR_VALUES = 41


@dataclass(frozen=True)
class Dimension:
    name: str
    values: tuple[Any, ...] = field(hash=False)  # a search looks dimensions up all the time
    from_range: bool = False

    @property
    def ordered(self) -> bool:
        return not isinstance(self.values[0], str)


def parse_dimension(name: str, typed: Any, rule: Rule, *, log: bool = False) -> Dimension:
    """From one value, a list, or `{min, max, log}`."""
    if not isinstance(typed, Mapping):
        values = tuple(dict.fromkeys(rule(name, value) for value in alternatives(name, typed)))
        return Dimension(name, values if isinstance(values[0], str) else tuple(sorted(values)))
    bounds = mapping(name, typed)
    with within(name):
        refuse_unknown(bounds, ("min", "max", "log"))
        for key in {"min", "max"} - set(bounds):
            raise SpecError(key, NO_VALUE, "is missing. A range needs both min and max.")
        low, high, log = rule("min", bounds["min"]), rule("max", bounds["max"]), flag("log", bounds.get("log", log))
        if isinstance(low, str):
            raise SpecError("min", low, "only numbers have a range. List the values, as in [a, b].")
        if low > high:
            raise SpecError("min", low, f"is above max, which is {high}. Swap them.")
        if log and low == 0:
            raise SpecError("min", low, "a log range cannot reach 0. Raise min, or remove log.")
    return Dimension(name, _steps(low, high, log), from_range=True)


def _steps(low: float, high: float, log: bool) -> tuple[Any, ...]:
    whole = isinstance(low, int)
    if log:
        count = max(math.ceil(math.log10(high / low) * _VALUES_A_DECADE), _VALUES_A_DECADE)
        inner = [low * (high / low) ** (step / count) for step in range(count)]
    else:
        count = min(int(high - low), _MOST_VALUES - 1) if whole else _LINEAR_VALUES - 1
        inner = [low + (high - low) * step / count for step in range(count)]
    rounded = (round(value) if whole else float(f"{value:.2g}") for value in inner)
    return tuple(sorted({low, high, *(value for value in rounded if low < value < high)}))

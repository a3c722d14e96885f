"""One axis of a search. Every axis is a finite list, so a search can tell when it has tried everything."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dlstm.spec.fields import Rule, flag, mapping, refuse_unknown
from dlstm.spec.grid import alternatives
from dlstm.support.errors import NO_VALUE, SpecError, within

MOST_LISTED_VALUES = 10_000

# How many values a range becomes.
_MOST_WHOLE_VALUES = 512
_REAL_VALUES = 41
_LOG_VALUES_A_DECADE = 16


@dataclass(frozen=True)
class Dimension:
    """One thing that a search chooses. Its values are distinct: names as they were listed, or ascending numbers."""

    name: str
    values: tuple[Any, ...] = field(hash=False)  # slow to hash, and a search looks dimensions up all the time
    from_range: bool = False

    @property
    def ordered(self) -> bool:
        """Whether the values are numbers."""
        return not isinstance(self.values[0], str)

    @cached_property
    def largest(self) -> Any:
        """The greatest number, or the last name in the alphabet."""
        return self.values[-1] if self.ordered else max(self.values)

    def index(self, value: Any) -> int:
        """The place of a value among `values`. Raises KeyError for any other."""
        return self._indices[value]

    @cached_property
    def _indices(self) -> dict[Any, int]:
        return {value: index for index, value in enumerate(self.values)}


def parse_dimension(name: str, typed: Any, rule: Rule, *, log: bool = False) -> Dimension:
    """The dimension for one value, a list, or a range `{min, max, log}`. `rule` checks a value; `log` is a default."""
    if isinstance(typed, Mapping):
        bounds = mapping(name, typed)
        with within(name):
            return Dimension(name, _range_values(bounds, rule, log), from_range=True)
    return Dimension(name, _listed_values(name, typed, rule))


def _listed_values(name: str, typed: Any, rule: Rule) -> tuple[Any, ...]:
    # By a slice, because a Python range can be too long even for `len`.
    if isinstance(typed, list | tuple | range) and typed[MOST_LISTED_VALUES:]:
        remedy = "Shorten the list, or give numbers as a range, as in {min: 1, max: 500}."
        raise SpecError(name, NO_VALUE, f"lists more than {MOST_LISTED_VALUES:,} values. {remedy}")
    # YAML's aliases can repeat one long value many times, so each object is checked only once.
    objects = {id(value): value for value in alternatives(name, typed)}
    values = tuple(dict.fromkeys(rule(name, value) for value in objects.values()))
    return values if isinstance(values[0], str) else tuple(sorted(values))


def _range_values(bounds: Mapping[str, Any], rule: Rule, log_by_default: bool) -> tuple[Any, ...]:
    refuse_unknown(bounds, ("min", "max", "log"))
    for key in ("min", "max"):
        if key not in bounds:
            raise SpecError(key, NO_VALUE, "is missing. A range needs both min and max.")
    low = rule("min", bounds["min"])
    high = rule("max", bounds["max"])
    log = flag("log", bounds.get("log", log_by_default))
    if isinstance(low, str):
        raise SpecError("min", low, "only numbers have a range. List the values, as in [a, b].")
    if low > high:
        raise SpecError("min", low, f"is above max, which is {high}. Swap them.")
    if log and (low == 0 or math.isinf(high / low)):
        raise SpecError("min", low, "a log range cannot reach 0. Raise min, or set log: false.")
    return _spaced_values(low, high, log)


def _spaced_values(low: float, high: float, log: bool) -> tuple[Any, ...]:
    """Both ends, and evenly spaced values between them: whole numbers, or else rounded to two digits."""
    is_whole = isinstance(low, int)
    if log:
        steps = max(math.ceil(math.log10(high / low) * _LOG_VALUES_A_DECADE), _LOG_VALUES_A_DECADE)
        spaced = [low * (high / low) ** (step / steps) for step in range(steps)]
    else:
        steps = min(int(high - low), _MOST_WHOLE_VALUES - 1) if is_whole else _REAL_VALUES - 1
        spaced = [low + (high - low) * step / steps for step in range(steps)]
    rounded = [round(value) if is_whole else float(f"{value:.2g}") for value in spaced]
    inner = {value for value in rounded if low < value < high}
    return tuple(sorted(inner | {low, high}))

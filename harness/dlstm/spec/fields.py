"""Rules for single fields, and the dataclass base that applies them.

A rule takes a field's name and its value as typed, and returns the clean value or raises SpecError.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cache
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Self, Union, cast, get_args, get_origin, get_type_hints

from dlstm.support.errors import NO_VALUE, SpecError, suggestion

Rule = Callable[[str, Any], Any]


def _as_float(value: Any) -> float:
    """NaN for whatever is no number. Text counts, because YAML 1.1 reads 3e-3 as text."""
    if isinstance(value, bool) or not isinstance(value, Real | str):
        return math.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan


def whole(low: int, high: int) -> Rule:
    def rule(field: str, value: Any) -> int:
        parsed = _as_float(value)
        if not (parsed.is_integer() and low <= parsed <= high):
            raise SpecError(field, value, f"use a whole number from {low:,} to {high:,}.")
        return int(parsed)

    return rule


def number(low: float, high: float, *, above: bool = False) -> Rule:
    """A real number from `low` to `high`; with `above`, `low` itself is refused."""

    def rule(field: str, value: Any) -> float:
        parsed = _as_float(value)
        if not low <= parsed <= high or (above and parsed == low):
            span = f"above {low:g} and up to {high:g}" if above else f"from {low:g} to {high:g}"
            raise SpecError(field, value, f"use a number {span}, with a point for decimals.")
        return parsed

    return rule


def fold(name: object) -> str:
    """A name without what people vary when they type it: letter case, and hyphen, underscore or space."""
    return str(name).strip().lower().replace("-", "_").replace(" ", "_")


def choice(*names: str) -> Rule:
    known = {fold(name): name for name in names}

    def rule(field: str, value: Any) -> str:
        if fold(value) not in known:
            raise SpecError(field, value, f"not a known value. {suggestion(value, names)}")
        return known[fold(value)]

    return rule


def flag(field: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise SpecError(field, value, "use true or false.")
    return value


def text(field: str, value: Any) -> str:
    if hasattr(value, "__fspath__"):
        return str(value)
    if not isinstance(value, str) or not value.strip():
        raise SpecError(field, value, "use a name or a path, in quotes if it looks like a number.")
    return value.strip()


def path_rule(field: str, value: Any) -> str:
    """The rule of an option that may name a file or a folder. `dlstm submit` sends those, and nothing else."""
    return text(field, value)


def labels(field: str, value: Any) -> tuple[str, ...]:
    """The rule of an option whose one value is a list. A list of such lists is a grid."""
    items = value if isinstance(value, list | tuple) else [value]
    if not items or not all(isinstance(item, str | Real) and not isinstance(item, bool) for item in items):
        raise SpecError(field, value, "use names, in quotes if they look like true, false, yes or no.")
    return tuple(str(item).strip() for item in items)


def mapping(field: str, value: Any) -> dict[str, Any]:
    """A section with its keys folded. A key that has no value counts as absent."""
    if not isinstance(value, Mapping):
        raise SpecError(field, value, "write keys and values, as in {key: value}, with a space after each colon.")
    folded = {fold(key): item for key, item in value.items()}
    if len(folded) < len(value):
        raise SpecError(field, list(value), "one key is given twice in different spellings. Keep one.")
    for key, item in folded.items():
        # In YAML, {epochs:30} is the key "epochs:30" and {rate: 0,01} has the key 01, each with no value.
        if item is None and not key.isidentifier():
            remedy = "Put a space after each colon, and write numbers without commas."
            raise SpecError(field, dict(value), f"{key!r} stands alone, with no key or no value. {remedy}")
    return {key: item for key, item in folded.items() if item is not None}


def refuse_unknown(section: Mapping[str, Any], known: Iterable[str]) -> None:
    names = list(known)
    for key, value in section.items():
        if key not in names:
            raise SpecError(key, value, f"not a known key. {suggestion(key, names)}")


def _one_path(field: str, value: Any) -> Path:
    return Path(path_rule(field, value))


def _path_list(field: str, value: Any) -> list[Path]:
    items = value if isinstance(value, list | tuple) else [value]
    return [_one_path(field, item) for item in items]


def _path_tuple(field: str, value: Any) -> tuple[Path, ...]:
    return tuple(_path_list(field, value))


_PLAIN_RULES: dict[Any, Rule] = {int: whole(-(2**53), 2**53), float: number(-math.inf, math.inf), str: text, bool: flag}
_PATH_RULES = (path_rule, _one_path, _path_list, _path_tuple)


def _without_none(hint: Any) -> Any:
    """`X` for the annotation `X | None`, and any other annotation as it is."""
    if get_origin(hint) not in (Union, UnionType):
        return hint
    members = [member for member in get_args(hint) if member is not NoneType]
    return members[0] if len(members) == 1 else hint


def _is_list(hint: Any) -> bool:
    hint = _without_none(hint)
    return (get_origin(hint) or hint) in (list, tuple, Sequence)


def _rule_of(hint: Any) -> Rule | None:
    """The rule that an annotation stands for, or None if its values are taken as they are."""
    if get_origin(hint) is Annotated:
        if callable(hint.__metadata__[0]):
            return cast(Rule, hint.__metadata__[0])
        return None
    required = _without_none(hint)
    if required is Path:
        return _one_path
    if _is_list(hint) and set(get_args(required)) - {...} == {Path}:
        return _path_tuple if get_origin(required) is tuple else _path_list
    return _PLAIN_RULES.get(hint)


@cache
def _rules(options: type) -> dict[str, Rule]:
    rules = {name: _rule_of(hint) for name, hint in get_type_hints(options, include_extras=True).items()}
    return {name: rule for name, rule in rules.items() if rule is not None}


def list_options(options: type) -> set[str]:
    """The fields whose one value is a list."""
    lists = {name for name, hint in get_type_hints(options).items() if _is_list(hint)}
    return lists | {name for name, rule in _rules(options).items() if rule is labels}


def path_options(options: type) -> set[str]:
    """The fields that may name a file or a folder. A value is a text, a Path, a list or tuple of Paths, or None."""
    return {name for name, rule in _rules(options).items() if rule in _PATH_RULES}


@dataclass(frozen=True)
class Options:
    """A frozen dataclass whose fields are checked on creation: by `Annotated[type, rule]`, or by a plain type."""

    def __post_init__(self) -> None:
        kind: type = type(self)
        for name, rule in _rules(kind).items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, rule(name, value))

    @classmethod
    def parse(cls, section: Mapping[str, Any]) -> Self:
        refuse_unknown(section, (field.name for field in fields(cls)))
        for field in fields(cls):
            if field.name not in section and field.default is field.default_factory is MISSING:
                raise SpecError(field.name, NO_VALUE, "is missing. Give it a value.")
        return cls(**section)

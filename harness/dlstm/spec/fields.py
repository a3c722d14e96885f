"""Rules for single fields and for sections, and the dataclass base that applies them.

A rule takes a field's name and its value as typed, and returns the clean value or raises SpecError.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cache
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Self, Union, get_args, get_origin, get_type_hints

from dlstm.support.errors import NO_VALUE, SpecError, short_repr, suggestion

Rule = Callable[[str, Any], Any]

_PATHS_AS_TYPED = "_paths_as_typed"  # the attribute in which Options keeps the text of its Path fields


def whole(low: int, high: int) -> Rule:
    """The rule for a whole number from `low` to `high`."""

    def rule(field: str, value: Any) -> int:
        parsed = _as_float(value)
        if not (parsed.is_integer() and low <= parsed <= high):
            has_comma = isinstance(value, str) and "," in value
            spelling = ", typed without commas" if has_comma else ""
            raise SpecError(field, value, f"use a whole number from {low:,} to {high:,}{spelling}.")
        return int(parsed)

    return rule


def number(low: float, high: float, *, above: bool = False) -> Rule:
    """The rule for a real number from `low` to `high`. With `above`, `low` itself is refused."""

    def rule(field: str, value: Any) -> float:
        parsed = _as_float(value)
        if not low <= parsed <= high or (above and parsed == low):
            span = f"above {low:g} and up to {high:g}" if above else f"from {low:g} to {high:g}"
            raise SpecError(field, value, f"use a number {span}, with a point for decimals.")
        return parsed

    return rule


def _as_float(value: Any) -> float:
    """The value as a float, or NaN if it is no number. Text counts, because YAML 1.1 reads 3e-3 as text."""
    if isinstance(value, bool) or not isinstance(value, Real | str):
        return math.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan


def fold(name: object) -> str:
    """A name without what people vary when they type it: letter case, and hyphen, underscore or space."""
    return _as_name(name).lower().replace("-", "_").replace(" ", "_")


def _as_name(value: object) -> str:
    # A container or a number is no name, and writing one out in full could take any time.
    is_unbounded = isinstance(value, int | list | tuple | set | frozenset | dict)
    return short_repr(value) if is_unbounded else str(value).strip()


def choice(*names: str) -> Rule:
    """The rule for one of these names, in any spelling that `fold` allows."""
    known = {fold(name): name for name in names}

    def rule(field: str, value: Any) -> str:
        name = known.get(fold(value))
        if name is None:
            raise SpecError(field, value, f"not a known value. {suggestion(value, names)}")
        return name

    return rule


def flag(field: str, value: Any) -> bool:
    """The rule for true or false."""
    if not isinstance(value, bool):
        raise SpecError(field, value, "use true or false, without quotes.")
    return value


def text(field: str, value: Any) -> str:
    """The rule for a name or a path."""
    if hasattr(value, "__fspath__"):
        return str(value)
    if not isinstance(value, str) or not value.strip():
        raise SpecError(field, value, "use a name or a path, in quotes if it looks like a number.")
    return value.strip()


def path_rule(field: str, value: Any) -> str:
    """The rule for a text that may name a file or a folder. `dlstm submit` sends those, and nothing else."""
    return text(field, value)


def _one_path(field: str, value: Any) -> Path:
    return Path(path_rule(field, value))


def _path_list(field: str, value: Any) -> list[Path]:
    return [_one_path(field, item) for item in _as_list(value)]


def _path_tuple(field: str, value: Any) -> tuple[Path, ...]:
    return tuple(_path_list(field, value))


def labels(field: str, value: Any) -> tuple[str, ...]:
    """The rule for an option whose one value is a list of names. A list of such lists is a grid."""
    items = _as_list(value)
    if not items or not all(isinstance(item, str | Real) and not isinstance(item, bool) for item in items):
        raise SpecError(field, value, "use names, in quotes if they look like true, false, yes or no.")
    return tuple(str(item).strip() for item in items)


def _as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def mapping(field: str, value: Any) -> dict[str, Any]:
    """The rule for a section. It folds the keys, and a key that has no value counts as absent."""
    return _section(field, value, fold)


def mapping_as_typed(field: str, value: Any) -> dict[str, Any]:
    """The rule for a section whose keys are a user's own, so that they keep their spelling."""
    return _section(field, value, _as_name)


def _section(field: str, value: Any, spell: Callable[[object], str]) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise SpecError(field, value, "write keys and values, as in {key: value}, with a space after each colon.")
    section = {spell(key): item for key, item in value.items()}
    if len(section) < len(value):
        raise SpecError(field, list(value), "one key is given twice in different spellings. Keep one.")
    for key, item in section.items():
        # In YAML, {epochs:30} is the key "epochs:30" and {rate: 0,01} has the key 01, each with no value.
        if item is None and not fold(key).isidentifier():
            remedy = "Put a space after each colon, and write numbers without commas."
            raise SpecError(field, dict(value), f"{short_repr(key)} stands alone, with no key or no value. {remedy}")
    return {key: item for key, item in section.items() if item is not None}


def match_keys(section: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """The section with each key spelled as the known name that it means. Refuses a key that means none.

    Letter case matters only between names that differ in nothing else, such as `n` and `N`. Where two keys mean one
    name, the later one holds.
    """
    names = list(known)
    matched = {}
    for key, value in section.items():
        meant = [key] if key in names else [name for name in names if fold(name) == fold(key)]
        if len(meant) != 1:
            raise SpecError(key, value, f"not a known key. {suggestion(key, names)}")
        matched[meant[0]] = value
    return matched


def refuse_unknown(section: Mapping[str, Any], known: Iterable[str]) -> None:
    """Raise a SpecError if a key of the section means none of the known names."""
    match_keys(section, known)


@dataclass(frozen=True)
class Options:
    """A frozen dataclass whose fields are checked on creation: by `Annotated[type, rule]`, or by a plain type."""

    def __post_init__(self) -> None:
        kind: type = type(self)
        for name, rule in _rules(kind).items():
            value = getattr(self, name)
            if value is None:
                continue
            object.__setattr__(self, name, rule(name, value))
            if rule in _RULES_FOR_PATH_OBJECTS:
                typed = [str(item) for item in value] if isinstance(value, list | tuple) else str(value)
                vars(self).setdefault(_PATHS_AS_TYPED, {})[name] = typed

    @classmethod
    def parse(cls, section: Mapping[str, Any]) -> Self:
        """The options that a section gives. Refuses an unknown key, a missing one and a bad value."""
        given = match_keys(section, (field.name for field in fields(cls) if field.init))
        for field in fields(cls):
            is_required = field.init and field.default is MISSING and field.default_factory is MISSING
            if is_required and field.name not in given:
                raise SpecError(field.name, NO_VALUE, "is missing. Give it a value.")
        return cls(**given)


def option_values(options: Options) -> dict[str, Any]:
    """Each field's value, for recording. A Path is the text that was typed, since a Path forgets a leading `./`."""
    values = {field.name: getattr(options, field.name) for field in fields(options)}
    values.update(vars(options).get(_PATHS_AS_TYPED, {}))
    return values


def list_options(options: type) -> set[str]:
    """The fields whose one value is a list."""
    lists = {name for name, hint in type_hints(options).items() if _is_list(hint)}
    return lists | {name for name, rule in _rules(options).items() if rule is labels}


def path_options(options: type) -> set[str]:
    """The fields that may name a file or a folder. A value is a text, a Path, a list or tuple of Paths, or None."""
    return {name for name, rule in _rules(options).items() if rule is path_rule or rule in _RULES_FOR_PATH_OBJECTS}


_RULES_FOR_PATH_OBJECTS = (_one_path, _path_list, _path_tuple)
_RULES_FOR_PLAIN_TYPES: dict[Any, Rule] = {
    int: whole(-(2**53), 2**53),
    float: number(-math.inf, math.inf),
    str: text,
    bool: flag,
}


@cache
def type_hints(options: type) -> dict[str, Any]:
    """A class's annotations. The first call resolves those that are text, which needs their modules imported."""
    return get_type_hints(options, include_extras=True)


@cache
def _rules(options: type) -> dict[str, Rule]:
    """The rule of each field that has one."""
    rules = {field.name: _rule_of(type_hints(options)[field.name]) for field in fields(options) if field.init}
    return {name: rule for name, rule in rules.items() if rule is not None}


def _rule_of(hint: Any) -> Rule | None:
    """The rule that an annotation stands for, or None if its values are taken as they are."""
    if get_origin(hint) is Annotated:
        annotated_type, metadata, *_ = get_args(hint)
        return metadata if callable(metadata) else _path_rule_of(annotated_type)
    return _RULES_FOR_PLAIN_TYPES.get(hint) or _path_rule_of(hint)


def _path_rule_of(hint: Any) -> Rule | None:
    hint = _without_none(hint)
    if hint is Path:
        return _one_path
    if _is_list(hint) and set(get_args(hint)) - {...} == {Path}:
        return _path_tuple if get_origin(hint) is tuple else _path_list
    return None


def _is_list(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    hint = _without_none(hint)
    return (get_origin(hint) or hint) in (list, tuple, Sequence)


def _without_none(hint: Any) -> Any:
    """`X` for the annotation `X | None`, and any other annotation as it is."""
    if get_origin(hint) not in (Union, UnionType):
        return hint
    members = [member for member in get_args(hint) if member is not NoneType]
    return members[0] if len(members) == 1 else hint

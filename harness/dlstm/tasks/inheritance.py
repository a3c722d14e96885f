"""The options of a user's task class, with those that it inherits.

A user need not write `@dataclass`. Applying it to the last class alone would miss the options of a parent that is no
dataclass, and a default that a subclass changes without repeating the annotation.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cached_property, partial
from inspect import get_annotations
from typing import Any, ClassVar, NamedTuple, get_origin, get_type_hints

from dlstm.spec.fields import type_hints
from dlstm.tasks.base import Task


class _Declaration(NamedTuple):
    """What a dataclass's body says about one name."""

    annotation: Any
    default: Any  # a value, a dataclass Field, or MISSING


def with_inherited_options(kind: type[Task], card_options: Callable[[type], Mapping[str, Any]]) -> type[Task]:
    """The class as a frozen dataclass that has all of its options. Call this while its modules are importable."""
    if _is_built_in(kind):
        return kind
    declarations = _declarations(kind, card_options)
    if _is_dataclass_itself(kind):  # `dataclass` cannot be applied twice
        kind = type(kind.__name__, (kind,), {"__module__": kind.__module__, "__qualname__": kind.__qualname__})
    kind.__annotations__ = {name: declared.annotation for name, declared in declarations.items()}
    for name, declared in declarations.items():
        setattr(kind, name, _as_default(declared))
    dataclass(frozen=True, kw_only=True)(kind)
    for name, declared in declarations.items():
        if declared.default is not MISSING and not isinstance(declared.default, Field):
            setattr(kind, name, declared.default)  # `dataclass` removes a default that is made by a factory
    type_hints(kind)  # now, while a parent's module can be found by its name
    return kind


def _declarations(kind: type[Task], card_options: Callable[[type], Mapping[str, Any]]) -> dict[str, _Declaration]:
    """What the class must declare, so that each name is as the nearest of its ancestors has it."""
    hints = get_type_hints(kind, include_extras=True)
    common_options = {option.name for option in fields(Task)}
    declarations: dict[str, _Declaration] = {}
    known: set[str] = set()
    for ancestor in reversed(kind.__mro__):
        annotated = get_annotations(ancestor) if issubclass(ancestor, Task) else {}
        known.update(annotated)
        if _is_built_in(ancestor):
            for name, value in card_options(ancestor).items():
                declarations[name] = _Declaration(hints[name], value)
            continue
        for name in annotated:
            declarations[name] = _Declaration(hints[name], _default(ancestor, name, declarations))
        for name, value in vars(ancestor).items():
            if name in annotated or name not in known:
                continue
            if name in declarations:
                is_option = not _is_class_variable(declarations[name])
            else:  # an attribute such as `metric` is the user's own, although every task has an option of that name
                is_option = name not in common_options
            if is_option and not isinstance(value, property | cached_property):
                declarations[name] = _Declaration(hints[name], value)
            else:
                declarations[name] = _Declaration(ClassVar[Any], value)
    return declarations


def _default(ancestor: type, name: str, inherited: Mapping[str, _Declaration]) -> Any:
    """The default of a name that a class annotates."""
    if _is_dataclass_itself(ancestor):
        for option in fields(ancestor):
            has_default = option.default is not MISSING or option.default_factory is not MISSING
            if option.name == name and (has_default or not option.init):
                return option
    if name in vars(ancestor):
        return vars(ancestor)[name]
    return inherited[name].default if name in inherited else MISSING


def _as_default(declared: _Declaration) -> Any:
    """A default in the form that `dataclass` accepts."""
    default = declared.default
    if isinstance(default, Field):
        return copy(default)  # `dataclass` writes into it, and it may belong to a parent
    if default is MISSING:
        return field()
    if type(default).__hash__ is None and not _is_class_variable(declared):  # such as a list, which may be changed
        return field(default_factory=partial(copy, default))
    return default


def _is_class_variable(declared: _Declaration) -> bool:
    return ClassVar in (declared.annotation, get_origin(declared.annotation))


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("dlstm.")


def _is_dataclass_itself(kind: type) -> bool:
    """Whether `dataclass` was applied to this very class. Every task inherits from a dataclass."""
    return "__dataclass_fields__" in vars(kind)

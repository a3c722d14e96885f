"""From YAML text, or a dict given in Python, to plain values of a size that the other modules can safely walk."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

import yaml

from dlstm.support.errors import NO_VALUE, DlstmError, SpecError, short_repr, shortened

MAX_DEPTH = 32
_MAX_REPEATED = 2_000_000  # values that aliases and ranges may add to those that are written out
_MAX_DIGITS = 100
_CHARACTERS_A_VALUE = 64  # a long text counts as several values
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, or contains itself. Write plain lists and sections."

_TAG = "tag:yaml.org,2002:"
_SYNTAX = "Write `key: value`, indent with spaces (not tabs or no-break spaces), and start any remark with #."
_QUOTE = "Put the value in single quotes if it is meant as text."


def parse_yaml(source: bytes | str, where: str) -> Any:
    """The texts, numbers, truth values, lists and dicts in a YAML document. Messages call the document `where`."""
    try:
        return yaml.load(source, _Loader)
    except SpecError as error:
        place = f"{where}: {error.field}" if error.field else where
        raise SpecError(place, error.value, error.problem) from None
    except RecursionError:
        raise SpecError(where, NO_VALUE, _TOO_DEEP) from None
    except yaml.MarkedYAMLError as error:
        raise DlstmError(_describe(error, where)) from None
    except yaml.YAMLError as error:
        remedy = "Save it as UTF-8, without control characters."
        raise DlstmError(f"{where} is not text that YAML allows ({error}). {remedy}") from None
    except (ValueError, OverflowError) as error:  # such as the escape "\UFFFFFFFF"
        raise DlstmError(f"{where} is not valid YAML ({shortened(str(error))}). {_QUOTE}") from None


def _describe(error: yaml.MarkedYAMLError, where: str) -> str:
    problem = shortened(str(error.problem), 300)
    if error.problem_mark is not None:
        where += f", line {error.problem_mark.line + 1}"
    if error.context_mark is not None:
        problem += f" ({shortened(str(error.context))} from line {error.context_mark.line + 1})"
    # Most other mistakes come from text with a character that YAML reserves, such as * or a backslash.
    return f"{where}: {problem}. {error.note or f'{_SYNTAX} {_QUOTE}'}"


def refuse_unbounded(document: Any) -> None:
    """Raise a SpecError if a document contains itself, is very deep, or grows hugely when written out in full.

    The document is Python values or YAML nodes. Either can hold one list in many places, so that a few lines stand
    for billions of values. This takes time in proportion to what is written, and not to what it stands for.
    """
    meter = _SizeMeter()
    for key, value in _top_level(document):
        try:
            meter.add(value)
        except OverflowError as error:
            raise SpecError(key, NO_VALUE, str(error)) from None


def _top_level(document: Any) -> list[tuple[str, Any]]:
    if isinstance(document, yaml.MappingNode):
        return [(key.value, value) for key, value in document.value]
    if isinstance(document, Mapping):
        return [(key if isinstance(key, str) else short_repr(key), value) for key, value in document.items()]
    return [("", document)]


class _Size(NamedTuple):
    values: int  # with every alias and range written out
    depth: int


class _SizeMeter:
    """Adds up the size of a document's parts, and raises OverflowError at a limit."""

    def __init__(self) -> None:
        self._sizes: dict[int, _Size] = {}  # of the containers measured so far, by their ids
        self._written = 0
        self._total = 0

    def add(self, value: Any) -> None:
        self._total += self._measure(value, level=0).values
        if self._total - self._written > _MAX_REPEATED:
            problem = f"its aliases or ranges stand for more than {_MAX_REPEATED:,} values."
            raise OverflowError(f"{problem} Use fewer of them, or shorter ones.")

    def _measure(self, value: Any, level: int) -> _Size:
        self._written += 1
        children = _children(value)
        if children is None:
            return _Size(_scalar_size(value), depth=0)
        size = self._sizes.get(id(value))
        if level + (1 if size is None else size.depth) > MAX_DEPTH:
            raise OverflowError(_TOO_DEEP)
        if size is None:
            parts = [self._measure(child, level + 1) for child in children]
            size = _Size(1 + sum(part.values for part in parts), 1 + max((part.depth for part in parts), default=0))
            self._sizes[id(value)] = size
        return size


def _children(value: Any) -> Iterable[Any] | None:
    """What a container holds, keys included, or None for any other value."""
    if isinstance(value, yaml.MappingNode):
        return chain.from_iterable(value.value)
    if isinstance(value, yaml.SequenceNode):
        return list(value.value)
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, Mapping):
        return chain.from_iterable(value.items())
    return None


def _scalar_size(value: Any) -> int:
    if isinstance(value, yaml.ScalarNode):
        value = value.value
    if isinstance(value, str | bytes):
        return 1 + len(value) // _CHARACTERS_A_VALUE
    if isinstance(value, range):
        return len(value[: 2 * _MAX_REPEATED])  # `len` itself overflows on the longest
    if isinstance(value, int) and abs(value) >= 10**_MAX_DIGITS:
        raise OverflowError(f"has a number of more than {_MAX_DIGITS} digits. Use a smaller one.")
    return 1


class _Loader(yaml.SafeLoader):
    """YAML without its traps: a repeated key is refused, 010 is 10, and a date or a time of day is its text."""

    def fetch_flow_collection_start(self, TokenClass: Any) -> None:
        if self.flow_level > MAX_DEPTH:  # at once, because scanning takes longer with each open bracket
            raise RecursionError
        super().fetch_flow_collection_start(TokenClass)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal(key, "a list or a section stands where a key should", "Write `key: value`.")
            if key.value in seen:
                raise _refusal(key, f"{short_repr(key.value)} is given twice", "Keep one.")
            seen.add(key.value)
            if key.tag == f"{_TAG}bool":  # a key such as `on` or `No` is a name
                key.tag = f"{_TAG}str"
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        refuse_unbounded(node)  # first, because constructing copies what a merge key (<<) refers to
        return super().construct_document(node)


def _refusal(node: yaml.Node, problem: str, remedy: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark, note=remedy)


def _construct_text(loader: _Loader, node: Any) -> str:
    return str(loader.construct_scalar(node))


def _construct_whole(loader: _Loader, node: Any) -> int | str:
    """A number in base ten. Any other stays text, which the field's rule reads or refuses."""
    typed = _construct_text(loader, node)
    return int(typed) if re.fullmatch(rf"[-+]?\d{{1,{_MAX_DIGITS}}}", typed) else typed


def _construct_real(loader: _Loader, node: Any) -> float | str:
    typed = _construct_text(loader, node)
    if ":" in typed or not typed.strip("_"):  # YAML 1.1 reads 1:30.5 in base 60
        return typed
    return loader.construct_yaml_float(node)


def _construct_flag(loader: _Loader, node: Any) -> bool | str:
    typed = _construct_text(loader, node)
    return loader.bool_values.get(typed.lower(), typed)


def _refuse_tag(loader: _Loader, node: Any) -> None:
    tag = shortened(node.tag.replace(_TAG, "!!"))
    raise _refusal(node, f"the tag {tag} is not supported", f"Remove it, and write a plain value or list. {_QUOTE}")


_Loader.yaml_constructors = {
    None: _refuse_tag,
    **{_TAG + name: yaml.SafeLoader.yaml_constructors[_TAG + name] for name in ("null", "str", "seq", "map")},
    **{_TAG + name: _construct_text for name in ("timestamp", "value", "merge")},  # a bare date, = or <<
    f"{_TAG}int": _construct_whole,
    f"{_TAG}float": _construct_real,
    f"{_TAG}bool": _construct_flag,
}

"""The options of the table task. docs/tables.md says what each one does."""

import codecs
from dataclasses import dataclass
from typing import Annotated, Any

from dlstm.spec.fields import choice, flag, fold, labels, path_rule, whole
from dlstm.support.errors import SpecError
from dlstm.tasks.base import Task

FILE_ORDER = "none"  # the value of `time` that keeps the rows as they are


def _column(field: str, value: Any) -> str:
    return labels(field, [value])[0]


def _time(field: str, value: Any) -> str:
    name = FILE_ORDER if value is False else _column(field, value)
    return FILE_ORDER if fold(name) == FILE_ORDER else name


def _target_type(field: str, value: Any) -> str:
    synonyms = {"classes": "class", "classification": "class", "numbers": "number", "regression": "number"}
    name = choice("class", "number", *synonyms)(field, value)
    return synonyms.get(name) or name


def _separator(field: str, value: Any) -> str:
    character = "\t" if isinstance(value, str) and fold(value) in ("tab", "\\t") else value
    if character not in list(",;\t|: "):
        raise SpecError(field, value, "use one of ',', ';', tab, '|', ':' and ' '.")
    return character


def _encoding(field: str, value: Any) -> str:
    try:
        return codecs.lookup(_column(field, value)).name
    except LookupError:
        raise SpecError(field, value, "not a known encoding. Use a name such as utf-8, cp1252 or utf-16.") from None


@dataclass(frozen=True)
class TableOptions(Task):
    """The table task's options, apart from the task itself so that the code that reads a table can name them."""

    path: Annotated[str, path_rule]
    target: Annotated[str, _column]
    context: Annotated[int, whole(0, 1_000_000)]
    data_seed: Annotated[int, whole(0, 2**32)]
    target_type: Annotated[str | None, _target_type] = None
    inputs: Annotated[tuple[str, ...] | None, labels] = None
    sequence: Annotated[str | None, _column] = None
    window: Annotated[int | None, whole(1, 1_000_000)] = None
    missing: Annotated[tuple[str, ...] | None, labels] = None
    separator: Annotated[str | None, _separator] = None
    decimal: Annotated[str | None, choice(".", ",")] = None
    encoding: Annotated[str | None, _encoding] = None
    row_names: Annotated[bool, flag] = False
    time: Annotated[str | None, _time] = None
    spikes: Annotated[str | None, choice("missing", "keep")] = None

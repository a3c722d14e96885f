"""How a message about a table names an option, so that its advice can be followed with or without a sweep file."""

import json
import re
import shlex
from collections.abc import Sequence

from dlstm.spec.parsing import parse_yaml


def set_argument(option: str, value: str | bool | Sequence[str]) -> str:
    """The `--set` that gives an option of the task this value, quoted for a shell."""
    return f"--set {shlex.quote(f'task.{option}={_as_yaml(value)}')}"


def both_spellings(option: str, value: str) -> str:
    """An option with its value as a sweep file has it, and then as a command line has it."""
    return f"{option}: {_as_yaml(value)} ({set_argument(option, value)})"


def _as_yaml(value: str | bool | Sequence[str]) -> str:
    if isinstance(value, str) and re.fullmatch(r"[^\W\d]\w*", value) and parse_yaml(value, "a name") == value:
        return value
    return json.dumps(value, ensure_ascii=False)

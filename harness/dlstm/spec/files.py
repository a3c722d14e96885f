"""Finding and reading sweep files and task cards, and `--set`."""

import errno
import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from dlstm.spec.fields import fold, mapping, mapping_as_typed
from dlstm.spec.parsing import MAX_DEPTH, parse_yaml, refuse_unbounded
from dlstm.support.errors import SpecError, shortened, suggestion

# The packages under which the shipped files are installed.
SWEEPS = "dlstm_search_spaces"
CARDS = "dlstm_task_cards"
DASHBOARDS = "dlstm_dashboards"

DESCRIPTION = "dlstm"  # the key of a model's description in the metadata of its weights file


def read_section(path: Path) -> dict[str, Any]:
    """The keys and values in a YAML file."""
    return mapping(str(path), parse_yaml(path.read_bytes(), str(path)) or {})


def shipped(package: str) -> dict[str, Path]:
    """The YAML files that dlstm ships in a package, by name."""
    paths = (Path(str(entry)) for entry in files(package).iterdir())
    return {path.stem: path for path in sorted(paths) if path.suffix == ".yaml"}


def shipped_file(package: str, name: str) -> Path | None:
    """The shipped YAML file of this name, in any spelling that `fold` allows, or None."""
    return next((path for known, path in shipped(package).items() if fold(known) == fold(name)), None)


def locate(path: str, base: Path, field: str = "path") -> Path:
    """A path from a sweep file: beside that file if it is there, and otherwise from the working folder."""
    typed = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises if there is no such user)
    try:
        return base / typed if (base / typed).exists() else typed
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise SpecError(field, path, "is too long for a file's name. Give the path of a file.") from None
        raise


def split_own_name(name: str) -> tuple[str, str] | None:
    """The file and the class in a task's name such as `my_task.py:MyTask`, or None for a name of any other kind."""
    if name.endswith(".py"):
        return name, ""
    file, _, class_name = name.rpartition(":")
    return (file, class_name) if file.endswith(".py") else None


def read_sweep(source: str | Path | Mapping[str, Any]) -> tuple[dict[str, Any], Path]:
    """A sweep's contents from a dict, a path or a shipped name, and the folder that its paths start from."""
    if isinstance(source, Mapping):
        refuse_unbounded(source)
        return mapping("sweep", source), Path()
    if not isinstance(source, str | os.PathLike):
        raise SpecError("sweep", source, "give the path of a sweep file, the name of a shipped one, or a dict.")
    path = locate(str(source), Path(), "sweep")
    if path.exists() and not path.is_dir():
        return read_section(path), path.parent
    known = shipped_file(SWEEPS, str(source))
    if known is None:
        remedy = suggestion(str(source), shipped(SWEEPS))
        raise SpecError("sweep", str(source), f"no such file, nor a shipped sweep. {remedy}")
    return read_section(known), Path()


def task_section(typed: Any) -> dict[str, Any]:
    """One entry of a sweep's `task`, as a section.

    A user's own task may have options such as `n` and `N`, so its keys keep their spelling. Other tasks' are folded.
    """
    section = mapping_as_typed("task", {"name": typed} if isinstance(typed, str) else typed)
    if "name" not in section:
        section = {"name" if fold(key) == "name" else key: value for key, value in section.items()}
    return section if _may_be_own(section) else mapping("task", section)


def _may_be_own(task: Mapping[str, Any]) -> bool:
    if "name" not in task:  # as in `dlstm predict --set`
        return True
    names = task["name"] if isinstance(task["name"], list | tuple) else [task["name"]]
    return any(isinstance(name, str) and split_own_name(name.strip()) is not None for name in names)


def with_setting(sweep: dict[str, Any], setting: str) -> dict[str, Any]:
    """The sweep after one `--set section.key=value`."""
    dotted_key, _, typed_value = setting.partition("=")
    keys = [key.strip() for key in dotted_key.split(".")]
    if not all(keys) or len(keys) > MAX_DEPTH or not typed_value.strip():
        raise SpecError("--set", setting, "write key=value, as in train.epochs=5 or 'task.future=[2, 6]'.")
    value = parse_yaml(typed_value, f"--set {shortened(setting)}")
    changed: dict[str, Any] = _assign(sweep, keys, value, where="", as_typed=False)
    refuse_unbounded(changed)
    return changed


def _assign(section: Any, keys: list[str], value: Any, where: str, as_typed: bool) -> Any:
    """A copy of the section that is at `where` in the sweep, with `value` at the place that `keys` lead to."""
    if not keys:
        return value
    if isinstance(section, list | tuple):
        return _assign_in_list(list(section), keys, value, where, as_typed)
    if section is None:
        section = {}
    if where == "task":
        section = task_section(section)
        as_typed = _may_be_own(section)
    key, *inner_keys = keys
    if as_typed:
        section = mapping_as_typed(where, section)
        if key not in section and (inner_keys or value is None):  # these change what is there, so they must find it
            key = next((existing for existing in section if fold(existing) == fold(key)), key)
    else:
        section = mapping(where, section)
        key = fold(key)
    inner = _assign(section.get(key), inner_keys, value, f"{where}.{key}".lstrip("."), as_typed)
    if as_typed:
        section.pop(key, None)  # of two spellings of one option the later holds, so this one goes last
    return section | {key: inner}


def _assign_in_list(entries: list[Any], keys: list[str], value: Any, where: str, as_typed: bool) -> list[Any]:
    key, *inner_keys = keys
    if not key.isdecimal():  # no index: every entry
        return [_assign(entry, keys, value, where, as_typed) for entry in entries]
    if float(key) >= len(entries):  # `int` refuses the longest numbers
        remedy = f"use an index from 0 to {len(entries) - 1}." if entries else "the list is empty. Set the whole list."
        raise SpecError(f"--set {where}.{key}", value, remedy)
    index = int(float(key))
    entries[index] = _assign(entries[index], inner_keys, value, where, as_typed)
    return entries

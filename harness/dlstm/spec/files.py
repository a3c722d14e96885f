"""Finding and reading sweep files and task cards, and `--set`."""

import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from dlstm.spec.fields import fold, mapping
from dlstm.support.errors import DlstmError, SpecError, suggestion

SWEEPS, CARDS, DASHBOARDS = "dlstm_search_spaces", "dlstm_task_cards", "dlstm_dashboards"
DESCRIPTION = "dlstm"  # the key of a model's description in the metadata of its weights file


class _Loader(yaml.SafeLoader):
    """YAML without two silent traps: a repeated key that overwrites the first, and 010 read as 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor(
    "tag:yaml.org,2002:int", lambda _, node: int(node.value) if re.fullmatch(r"[-+]?\d+", node.value) else node.value
)


def _parse(source: bytes | str, where: str) -> Any:
    try:
        return yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        opened = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        remedy = "Write `key: value`, indent with spaces (not tabs or no-break spaces), and start any remark with #."
        raise DlstmError(f"{where}{line}: {error.problem}{opened}. {remedy}") from None
    except yaml.YAMLError as error:
        raise DlstmError(f"{where} is not text that YAML allows ({error}). Save it as UTF-8.") from None


def read_section(path: Path) -> dict[str, Any]:
    return mapping(str(path), _parse(path.read_bytes(), str(path)) or {})


def shipped(package: str) -> dict[str, Path]:
    found = (Path(str(entry)) for entry in files(package).iterdir())
    return {path.stem: path for path in sorted(found) if path.suffix == ".yaml"}


def shipped_file(package: str, name: str) -> Path | None:
    return next((path for known, path in shipped(package).items() if fold(known) == fold(name)), None)


def locate(path: str, base: Path) -> Path:
    """A path from a sweep file: beside that file if it is there, and otherwise from the working folder."""
    typed = Path(path).expanduser()
    return base / typed if (base / typed).exists() else typed


def read_sweep(source: str | Path | Mapping[str, Any]) -> tuple[dict[str, Any], Path]:
    """A sweep's contents from a dict, a path or a shipped name, and the folder that its paths start from."""
    if isinstance(source, Mapping):
        return mapping("sweep", source), Path()
    path = Path(source).expanduser()
    if path.exists() and not path.is_dir():
        return read_section(path), path.parent
    if known := shipped_file(SWEEPS, str(source)):
        return read_section(known), Path()
    raise SpecError("sweep", str(source), f"no such file, nor a shipped sweep. {suggestion(source, shipped(SWEEPS))}")


def with_setting(sweep: dict[str, Any], setting: str) -> dict[str, Any]:
    """The sweep after one `--set section.key=value`."""
    key, equals, value = setting.partition("=")
    if not (equals and key.strip() and value.strip()):
        raise SpecError("--set", setting, "write key=value, as in train.epochs=5 or 'task.future=[2, 6]'.")
    return _assign(sweep, [fold(part) for part in key.split(".")], _parse(value, f"--set {setting}"), "")


def _assign(section: Any, path: list[str], value: Any, where: str) -> Any:
    if not path:
        return value
    key, *rest = path
    if isinstance(section, list):
        if not key.isdecimal():  # no index: every entry
            return [_assign(entry, path, value, where) for entry in section]
        if int(key) >= len(section):
            raise SpecError(f"--set {where}.{key}", value, f"use an index from 0 to {len(section) - 1}.")
        return [_assign(entry, rest, value, where) if i == int(key) else entry for i, entry in enumerate(section)]
    if where == "task" and isinstance(section, str):
        section = {"name": section}
    section = mapping(where, {} if section is None else section)
    return section | {key: _assign(section.get(key), rest, value, f"{where}.{key}".lstrip("."))}

"""The files that go with a submitted sweep: those that it names by a relative path, and nothing else."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from dlstm.spec.files import CARDS, locate, read_section, shipped_file
from dlstm.support.errors import SpecError

SWEEP_FILE = "submitted-sweep.yaml"


def stage_upload(source: Mapping[str, Any], base: Path, included: Sequence[str], parcel: Path) -> list[str]:
    """Fill the folder `parcel` so that the sweep's paths hold in it. Returns the paths that were copied."""
    for path in included:
        if Path(path).is_absolute() or not locate(path, base).exists():
            raise SpecError("include", path, "name a file or folder that exists, by its path from the sweep file.")
    paths = sorted({*included, *_named_paths(source["task"], base, is_name=True)})
    for path in paths:
        if ".." in Path(path).parts or not Path(path).parts:
            remedy = "Move it below that folder, or give its absolute path on the head node."
            raise SpecError("task", path, f"is not inside the sweep file's folder, so it cannot be sent. {remedy}")
        (parcel / path).parent.mkdir(parents=True, exist_ok=True)
        if (found := locate(path, base)).is_dir():
            shutil.copytree(found, parcel / path, dirs_exist_ok=True)
        else:
            shutil.copyfile(found, parcel / path)
    (parcel / SWEEP_FILE).write_text(yaml.safe_dump(dict(source), sort_keys=False), encoding="utf-8")
    return paths


def _named_paths(value: Any, base: Path, is_name: bool) -> Iterator[str]:
    """`is_name`: whether a text here names the task itself, and not one of its options."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _named_paths(item, base, is_name and key == "name")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _named_paths(item, base, is_name)
    elif isinstance(value, str) and not (is_name and shipped_file(CARDS, value)):
        path = value.rpartition(":")[0] if is_name and ".py:" in value else value
        if len(path) < 2 or Path(path).expanduser().is_absolute() or not (found := locate(path, base)).exists():
            return
        yield path
        if is_name and found.suffix == ".py":  # it may import its neighbours
            yield from (str(Path(path).with_name(module.name)) for module in found.parent.glob("*.py"))
        elif is_name:
            yield from _named_paths(read_section(found).get("options"), base, is_name=False)

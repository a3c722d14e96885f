"""What a results folder records about its sweep."""

import os
import platform
import uuid
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from dlstm.results.folder import FORMAT_VERSION, Folder
from dlstm.runner.plan import Plan, refuse_unlike_folder
from dlstm.runner.resuming import MODULES, EarlierRuns, RecordedVariant
from dlstm.runner.variant import Variant, as_json
from dlstm.spec.files import split_own_name
from dlstm.tasks.scoring import score_notes

_LIBRARIES = ("dlstm", "torch", "numba", "numpy", "ray", "optuna", "pyarrow", "polars", "mlflow")


def manifest_for(plan: Plan, folder: Folder) -> dict[str, Any]:
    """The folder's manifest after this run. A sweep whose results would be unlike those already there is refused."""
    if folder.manifest_file.exists():
        manifest = folder.manifest()
    else:
        manifest = {"id": uuid.uuid4().hex, "name": folder.path.resolve().name, "versions": []}
    versions = {"python": platform.python_version()} | {library: version(library) for library in _LIBRARIES}
    if versions not in manifest["versions"]:
        manifest["versions"].append(versions)

    variants = {variant.label: variant for variant in plan.variants}
    protocols = {label: variant.protocol for label, variant in variants.items()}
    earlier = EarlierRuns.of(folder)
    if earlier is not None:
        refuse_unlike_folder(plan.variants, earlier)
        for variant, recorded in zip(plan.variants, earlier.matching(list(variants)), strict=True):
            protocols[variant.label] = _resumed_protocol(variant, recorded)
    return manifest | {
        "format": FORMAT_VERSION,
        "variants": protocols,
        "data_folder": _data_folder(plan, folder),
        "seeds": plan.sweep.seeds,
        "listed": {label: _listed_names(variant) for label, variant in variants.items()},
        "notes": {label: list(variant.data.notes) for label, variant in variants.items()},
        "score_notes": {label: score_notes(variant.data) for label, variant in variants.items()},
        "constant_parts": {label: variant.constant_parts for label, variant in variants.items()},
        "train_sequences": {label: len(variant.data.train) for label, variant in variants.items()},
    }


def sweep_file(plan: Plan) -> str:
    """The sweep as it was given, with any --set applied, and with a remark on what it took from the folder."""
    text = yaml.safe_dump(as_json(plan.source), sort_keys=False, default_flow_style=None, allow_unicode=True)
    return text + "".join(f"# {line}\n" for notice in plan.notices for line in notice.splitlines())


def _resumed_protocol(variant: Variant, recorded: RecordedVariant) -> dict[str, Any]:
    """The options stay as they were first written, because the folder's `config` ids follow from them."""
    return recorded.protocol | {key: variant.protocol[key] for key in ("search", MODULES)}


def _listed_names(variant: Variant) -> list[str]:
    return list(dict.fromkeys(config.architecture.name for config in variant.listed))


def _data_folder(plan: Plan, folder: Folder) -> str | None:
    """The folder from which the stored sweep file finds its task's files, or None if it has no relative path.

    It is relative to the results folder, so that the two can move together, and no home folder's name is passed on.
    """
    paths = [(split_own_name(text) or [text])[0] for text in _texts(plan.source["task"])]
    relative = [path for path in paths if path and not Path(path).is_absolute()]
    for start in plan.base.resolve(), Path.cwd():
        if start != folder.path.resolve() and any(os.path.exists(start / path) for path in relative):  # noqa: PTH110
            return os.path.relpath(start, folder.path.resolve())
    return None


def _texts(section: Any) -> Iterator[str]:
    if isinstance(section, str | Path):
        yield str(section)
    elif isinstance(section, Mapping | list | tuple):
        for value in section.values() if isinstance(section, Mapping) else section:
            yield from _texts(value)

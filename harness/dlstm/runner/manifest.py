"""What a results folder records about its sweep, and which changes it can be resumed under."""

import json
import platform
import uuid
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import yaml

from dlstm.results.folder import FORMAT_VERSION, Folder, batch_of
from dlstm.runner.plan import Plan, Variant
from dlstm.spec.train import values_by_option
from dlstm.support.errors import NO_VALUE, SpecError

_LIBRARIES = ("dlstm", "torch", "numba", "numpy", "ray", "optuna", "pyarrow", "polars", "mlflow")


def manifest_for(plan: Plan, folder: Folder) -> dict[str, Any]:
    """The folder's manifest after this run. Refuses a sweep whose results would be unlike those already there."""
    versions = {"python": platform.python_version()} | {library: version(library) for library in _LIBRARIES}
    protocols = {variant.label: _protocol(variant) for variant in plan.variants}
    manifest: dict[str, Any] = {"id": uuid.uuid4().hex, "name": folder.path.resolve().name, "versions": [versions]}
    if folder.manifest_file.exists():
        manifest = folder.manifest()
        if versions not in manifest["versions"]:
            manifest["versions"].append(versions)
        if _has_trials(folder):
            _refuse_unlike(manifest["variants"], protocols, folder)
    listed = {v.label: list(dict.fromkeys(config.architecture.name for config in v.listed)) for v in plan.variants}
    return (
        manifest
        | {"format": FORMAT_VERSION, "variants": protocols, "seeds": plan.sweep.seeds, "listed": listed}
        | {"notes": {v.label: list(v.data.notes) for v in plan.variants}}
        | {"train_sequences": {v.label: len(v.data.train) for v in plan.variants}}
    )


def sweep_file(plan: Plan) -> str:
    """The sweep as it was given, with any --set applied."""
    return yaml.safe_dump(_as_json(plan.source), sort_keys=False, default_flow_style=None, allow_unicode=True)


def _has_trials(folder: Folder) -> bool:
    return any(map(batch_of, folder.files("trials")))


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=lambda other: list(other) if isinstance(other, range) else str(other)))


def _protocol(variant: Variant) -> dict[str, Any]:
    """Everything that must stay the same for old and new rows to be comparable."""
    search = variant.space and {name: each.values for name, each in variant.space.search.dimensions.items()}
    return _as_json(
        {
            "task": {"name": variant.name, **variant.options},
            "data checksum": variant.data.checksum(),
            "task code checksum": variant.code_checksum,
            "params": sorted(variant.budgets),
            "train": values_by_option(variant.trains),
            "search": search,
        }
    )


def _refuse_unlike(before: dict[str, Any], now: dict[str, Any], folder: Folder) -> None:
    remedy = "Use a new folder, or undo the change. More trials, seeds or architectures can be added."
    if len(before) != len(now):
        raise SpecError("task", list(now), f"{folder.path} holds results for {list(before)}. {remedy}")
    same_labels = before.keys() == now.keys()
    for old_label, new_label in zip(now if same_labels else before, now, strict=True):
        old, new = before[old_label], now[new_label]
        old = old | {"train": new["train"] | old["train"]}
        (old["search"] or {}).pop("pruner", None)  # earlier folders name it, but it changes no ranked result
        if old["search"] is None and "learning_rate" not in (new["search"] or {}):
            old = old | {"search": new["search"]}  # a new search leaves the listed architectures as they were
        for field, was, value in _differences("", old, new):
            raise SpecError(field, value, f"{folder.path} holds results for {was!r}, which are unlike these. {remedy}")


def _differences(field: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(f"{field}.{key}".lstrip("."), old.get(key), new.get(key))
    elif old != new:
        yield field, _brief(old), NO_VALUE if new is None else _brief(new)


def _brief(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value

"""The keys of `manifest.json`, and the check that a stored one has them. runner/manifest.py decides their values."""

import json
import os
import reprlib
import secrets
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# A shape is a type, `[shape]` for a list, `{str: shape}` for a mapping with any keys, or `{"key": shape}` for one that
# must have those keys.
_PROTOCOL_SHAPE = {
    "task": {"name": str},
    "data checksum": str,
    "task code checksum": object,
    "task modules": dict,
    "params": [int],
    "train": {str: list},
    "search": dict | None,
}
_SHAPES: dict[str, Any] = {
    "format": int,
    "id": str,
    "name": str,
    "versions": [dict],
    "variants": {str: _PROTOCOL_SHAPE},
    "data_folder": str | None,
    "seeds": int,
    "listed": {str: [str]},
    "notes": {str: [str]},
    "score_notes": {str: [str]},
    "train_sequences": {str: int},
    "constant_parts": {str: {"positions": [int], "scores": [float]}},
}
# Earlier formats lack these.
_OPTIONAL_KEYS = {"task modules", "score_notes", "train_sequences", "constant_parts", "data_folder"}
_UNKNOWN = "unknown"  # how the checksum of the data starts in a rebuilt manifest


def parse_manifest(content: bytes, newest_format: int) -> dict[str, Any]:
    """Return the manifest in a file's content, or raise a ValueError that says what is wrong with it.

    Of a manifest whose format is later than `newest_format`, only that number is checked.
    """
    manifest = parse_json(content, {"format": int})
    if manifest["format"] <= newest_format:
        _check_shape(manifest, _SHAPES, "")
    return manifest


def parse_json(content: bytes, shape: Any) -> Any:
    """Return the value in a JSON file's content, or raise a ValueError unless it has this shape, as described above."""
    try:
        value = json.loads(content)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    _check_shape(value, shape, "")
    return value


def usable_keys(content: bytes) -> dict[str, Any]:
    """Return what is still valid in a damaged manifest."""
    try:
        manifest = parse_json(content, dict)
    except ValueError:
        return {}
    for key, shape in _SHAPES.items():
        try:
            _check_shape(manifest.get(key), shape, key)
        except ValueError:
            manifest.pop(key, None)
    return manifest


def completed(known: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return a manifest that has every key, for the folder called `name`. What is not `known` is left empty."""
    empty = {"id": uuid.uuid4().hex, "name": name, "versions": [], "seeds": 1, "listed": {}, "notes": {}}
    empty_protocol: dict[str, Any] = {"task code checksum": None, "params": [], "train": {}, "search": None}
    variants = {label: _with_defaults(each, empty_protocol) for label, each in known.get("variants", {}).items()}
    return _with_defaults(known, empty) | {"variants": variants}


def unknown_checksum() -> str:
    """Return a stand-in for a lost checksum of the data. It equals no other, so unlike rows are never mixed."""
    return f"{_UNKNOWN} ({secrets.token_hex(4)})"


def has_lost_protocols(manifest: Mapping[str, Any]) -> bool:
    """Return whether a repair rebuilt this manifest without its record of the data and the options."""
    return any(protocol["data checksum"].startswith(_UNKNOWN) for protocol in manifest["variants"].values())


def manifest_content(manifest: Mapping[str, Any]) -> bytes:
    """Return the content of the manifest's file."""
    return json.dumps(manifest, indent=2, ensure_ascii=False).encode()


def _with_defaults(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {**values, **{key: default for key, default in defaults.items() if key not in values}}


def _check_shape(value: Any, shape: Any, field: str) -> None:
    kind = type(shape) if isinstance(shape, list | dict) else shape
    if not isinstance(value, kind):
        subject = f"`{field}`" if field else "it"
        raise ValueError(f"{subject} is {reprlib.repr(value)}, and must be of type {getattr(kind, '__name__', kind)}")
    if isinstance(shape, list):
        for item in value:
            _check_shape(item, shape[0], f"{field}[]")
    elif isinstance(shape, dict):
        shapes = dict.fromkeys(value, shape[str]) if str in shape else shape
        for key, inner_shape in shapes.items():
            inner_field = f"{field}.{key}" if field else key
            if key in value:
                _check_shape(value[key], inner_shape, inner_field)
            elif key not in _OPTIONAL_KEYS:
                raise ValueError(f"it has no `{inner_field}`")


def data_folder_of(folder: Path, manifest: Mapping[str, Any]) -> Path | None:
    """The folder from which a sweep's relative paths start. None if it has no such paths, or that folder is gone."""
    recorded = manifest.get("data_folder")
    if recorded is None:
        return None
    path = os.path.normpath(folder.resolve() / recorded)
    return Path(path) if os.path.isdir(path) else None  # noqa: PTH112 (never raises)

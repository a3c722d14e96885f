"""Results folders of made-up scores, whose truth is known."""

import numpy as np

import dlstm
from dlstm.results.folder import FORMAT_VERSION
from dlstm.results.schema import schemas
from dlstm.results.writer import Writer

_ONE_UNIT = {"layers": 1, "width": 1, "input_taps": 1, "output_taps": 1}
_TRAINING = {"max_epochs": 10, "epochs": 10, "best_epoch": 5}


def folder(
    path,
    configs,
    *,
    data="a",
    label="task",
    options=None,
    protocol=None,
    score_notes=None,
    constant_parts=None,
    **shared,
):
    """Write a folder, and return its path.

    `configs` maps a name to each seed's score, or to a dict of `scores`, `parts` and other columns. `parts` is what
    each part of the test set adds to a score, or a list of those for each seed. `shared` holds columns of every row.
    `options` are the task's, and `protocol` is what else the manifest says about it.
    """
    task = {"task": {"name": "task", **(options or {})}, "data checksum": data, "task code checksum": None}
    manifest = {"format": FORMAT_VERSION, "id": "0", "name": "made-up", "versions": [], "notes": {}}
    manifest["variants"] = {label: task | (protocol or {})}
    if score_notes is not None:
        manifest["score_notes"] = {label: score_notes}
    if constant_parts is not None:
        positions = [shared.get("positions", 7)] * len(constant_parts)
        manifest["constant_parts"] = {label: {"positions": positions, "scores": list(map(float, constant_parts))}}
    with Writer(path, schemas([{"task_size": 1}])) as writer:
        writer.begin(manifest, "")
        trial = 0
        for name, given in configs.items():
            columns = shared | (given if isinstance(given, dict) else {"scores": given})
            scores = columns.pop("scores")
            parts = columns.pop("parts", [])
            blocks = columns.pop("blocks", [])
            positions = columns.pop("positions", 7)
            for seed, score in enumerate(scores, 1):
                trial += 1
                row = {"trial": trial, "seed": seed, "config": name, "architecture": name, "origin": "listed"}
                row |= {"variant": label, "metric": "accuracy", "maximize": True, "trivial_score": 0.0, "params": 1}
                row |= {"family": name.partition("-")[0], "status": "diverged" if score is None else "complete"}
                row |= _ONE_UNIT | _TRAINING | {"valid_score": score, "test_score": score, **columns}
                luck = parts[seed - 1] if np.ndim(parts) == 2 else parts
                by_part = [
                    {"trial": trial, "part": part, "positions": positions, "score": score + each}
                    for part, each in enumerate(luck)
                ]
                writer.add(row, {"test_parts": by_part, "blocks": [{"trial": trial} | each for each in blocks]}, None)
        writer.commit()
    return path


def rows_of(*arguments, **options):
    """Return the rows of a comparison by their architecture."""
    return {row["architecture"]: row for row in dlstm.compare(*arguments, **options).table.to_dicts()}


def network(family, score, *, spread=0.001, params=10_000, columns=None, **fields):
    """Return an entry of `configs` for a real architecture of about `params` parameters, with three seeds."""
    architecture = dlstm.Architecture(family, **fields)
    if "width" not in fields:
        architecture = architecture.fitted(params, 3, 1)
    row = {**vars(architecture), "params": architecture.parameter_count(3, 1), "input_size": 3}
    return {architecture.name: row | {"scores": [score - spread, score, score + spread]} | (columns or {})}


def series(family, scores, **options):
    """Return entries of `configs` for a network at each lookahead, from its score by lookahead."""
    entries = (network(family, score, lookahead=lookahead, **options) for lookahead, score in scores.items())
    return {name: row for entry in entries for name, row in entry.items()}


def errors(path, configs, **options):
    """Write a folder of mean squared errors, where a constant answer has 1 and the test set has 1,800 positions."""
    defaults = {"metric": "mse", "maximize": False, "trivial_score": 1.0, "positions": 90}
    return folder(path, configs, **defaults | {"parts": [0.0] * 20, "constant_parts": [1.0] * 20} | options)

"""Results folders of made-up scores, whose truth is known."""

import dlstm
from dlstm.results.folder import FORMAT_VERSION
from dlstm.results.schema import schemas
from dlstm.results.writer import Writer


def folder(path, configs, *, data="a", label="task", options=None, protocol=None, score_notes=None, **shared):
    """Write a folder, and return its path.

    `configs` maps a name to each seed's score, or to a dict of `scores`, `parts` and other columns. `shared` holds
    columns of every row. `options` are the task's, and `protocol` is what else the manifest says about it.
    """
    task = {"task": {"name": "task", **(options or {})}, "data checksum": data, "task code checksum": None}
    manifest = {"format": FORMAT_VERSION, "id": "0", "name": "made-up", "versions": [], "notes": {}}
    manifest["variants"] = {label: task | (protocol or {})}
    if score_notes is not None:
        manifest["score_notes"] = {label: score_notes}
    with Writer(path, schemas([{"task_size": 1}])) as writer:
        writer.begin(manifest, "")
        trial = 0
        for name, given in configs.items():
            columns = shared | (given if isinstance(given, dict) else {"scores": given})
            scores = columns.pop("scores")
            parts = columns.pop("parts", [])
            for seed, score in enumerate(scores, 1):
                trial += 1
                row = {"trial": trial, "seed": seed, "config": name, "architecture": name, "origin": "listed"}
                row |= {"variant": label, "metric": "accuracy", "maximize": True, "trivial_score": 0.0, "params": 1}
                row |= {"family": name.partition("-")[0], "status": "diverged" if score is None else "complete"}
                row |= {"valid_score": score, "test_score": score, **columns}
                by_part = [{"trial": trial, "part": n, "positions": 7, "score": score + p} for n, p in enumerate(parts)]
                writer.add(row, {"test_parts": by_part}, None)
        writer.commit()
    return path


def rows_of(*arguments, **options):
    """Return the rows of a comparison by their architecture."""
    return {row["architecture"]: row for row in dlstm.compare(*arguments, **options).table.to_dicts()}

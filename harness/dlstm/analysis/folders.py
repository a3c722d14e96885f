"""Several results folders as one set of tables."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from dlstm.results.folder import TABLES
from dlstm.results.reader import Results, Tables
from dlstm.spec.labels import task_labels

Folders: TypeAlias = Results | str | Path | Iterable[Results | str | Path]

_FOLDER_STEP = 10_000_000


def opened(folders: Folders) -> list[Results]:
    each = [folders] if isinstance(folders, Results | str | Path) else folders
    return [folder if isinstance(folder, Results) else Results(folder) for folder in each]


def end_to_end(sources: Sequence[Results]) -> Tables:
    """Each folder's trials get numbers of their own, or a join on `trial` would mix them up."""
    if len(sources) == 1:
        return sources[0].scan()
    parts: dict[str, list[pl.LazyFrame]] = {table: [] for table in TABLES}
    for index, results in enumerate(sources):
        for table, frame in results.scan().items():
            if table == "trials":
                frame = frame.with_columns(folder=pl.lit(str(results.path)), folder_trial="trial")
            parts[table].append(frame.with_columns(pl.col("trial") + index * _FOLDER_STEP))
    return {table: pl.concat(frames, how="diagonal_relaxed") for table, frames in parts.items()}


def like_for_like(sources: Sequence[Results]) -> Tables:
    """As `end_to_end`, but a `variant` is one task on one set of data, and no `config` spans two of them.

    A configuration and seed that two folders both trained counts once, since a copy is no new evidence.
    """
    tables = end_to_end(sources)
    if len(sources) == 1:
        return tables
    trials = (
        tables["trials"]
        .with_columns(pl.concat_str("folder", "variant", separator="\n").replace(_labels(sources)).alias("variant"))
        .with_columns(config=pl.concat_str("config", "variant", separator=" "))
        .sort(pl.col("status") != "complete", "trial")
        .unique(["config", "seed"], keep="first")
        .sort("trial")
    )
    return tables | {"trials": trials}


def _labels(sources: Sequence[Results]) -> dict[str, str]:
    """From each folder's own label to one that is the same exactly where the task and the data are."""
    problems: dict[str, str] = {}
    firsts: dict[str, tuple[Results, dict[str, Any]]] = {}
    for results in sources:
        for label, protocol in results.manifest["variants"].items():
            problem = json.dumps([protocol[key] for key in ("task", "data checksum", "task code checksum")])
            problems[f"{results.path}\n{label}"] = problem
            firsts.setdefault(problem, (results, protocol["task"]))
    names = task_labels([(task["name"], task) for _, task in firsts.values()])
    uses = Counter(names)
    labels = {
        problem: name if uses[name] == 1 else f"{name} (data of {results.path})"
        for name, (problem, (results, _)) in zip(names, firsts.items(), strict=True)
    }
    return {key: labels[problem] for key, problem in problems.items()}

"""Several results folders as one set of tables."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from dlstm.analysis.ranking import SETTINGS
from dlstm.results.folder import TABLES
from dlstm.results.reader import Results, Tables
from dlstm.spec.grid import task_labels
from dlstm.support.errors import SpecError, suggestion

Folders: TypeAlias = Results | str | Path | Iterable[Results | str | Path]

_TRIALS_A_FOLDER = 10_000_000  # each folder's trial numbers start this far after the last one's
# These options of dlstm's own tasks act only through the data, so its checksum says whether they made a difference.
_SHOWN_BY_THE_CHECKSUM = ("time", "class_weights", "target_type")


class CombinedFolders(NamedTuple):
    """The tables of some folders, and what their manifests say about each variant's scores."""

    tables: Tables
    score_notes: dict[str, list[str]]  # by the variant's label in `tables`
    constant_parts: dict[str, dict[str, Any]]  # likewise


class _StoredVariant(NamedTuple):
    """A variant of a task, as one folder records it."""

    results: Results
    label: str
    task: dict[str, Any]  # its name and its options, with the metric that its rows have
    data_checksum: str
    code_checksum: str | None  # of a user's task file
    modules: dict[str, str] | None  # the checksums of what that file imports; None if the folder predates them

    def identity(self) -> str:
        """Return text that two variants share exactly if their scores can be compared.

        Null options are left out, because a folder from an earlier release lacks the options that were added since.
        """
        ignored = _SHOWN_BY_THE_CHECKSUM if self.code_checksum is None else ()
        options = {name: value for name, value in self.task.items() if value is not None and name not in ignored}
        return json.dumps([options, self.data_checksum, self.code_checksum, self.modules], sort_keys=True)


def open_folders(folders: Folders) -> list[Results]:
    """Return one folder or several, given as paths or as `Results`, as a list of `Results`."""
    if isinstance(folders, Results | str | Path):
        folders = [folders]
    return [folder if isinstance(folder, Results) else Results(folder) for folder in folders]


def chosen_labels(results: Results, variant: str) -> list[str]:
    """Return the labels of a folder's variants that contain this text. One that equals it comes first."""
    known = results.manifest["variants"]
    labels = [label for label in known if variant.lower() in label.lower()]
    if not labels:
        raise SpecError("variant", variant, f"is in no variant's label. {suggestion(variant, known)}")
    return sorted(labels, key=lambda label: label.lower() != variant.lower())


def concatenated(sources: Sequence[Results]) -> Tables:
    """Return every row of the folders' tables.

    With several folders, the trials get new numbers, or a join on `trial` would mix them up. The columns `folder` and
    `folder_trial` of `trials` then say where each came from.
    """
    if len(sources) == 1:
        return sources[0].scan()
    parts: dict[str, list[pl.LazyFrame]] = {table: [] for table in TABLES}
    for index, results in enumerate(sources):
        for table, frame in results.scan().items():
            if table == "trials":
                frame = frame.with_columns(folder=pl.lit(str(results.path)), folder_trial="trial")
            parts[table].append(frame.with_columns(pl.col("trial") + index * _TRIALS_A_FOLDER))
    return {table: pl.concat(frames, how="diagonal_relaxed") for table, frames in parts.items()}


def like_for_like(sources: Sequence[Results]) -> CombinedFolders:
    """Return the folders' tables, ready to be ranked together.

    Rows get the same `variant` exactly if their task, its options, its metric and its data are the same. A
    configuration and seed that two folders both trained counts once, since a copy is no new evidence.
    """
    tables = concatenated(sources)
    if len(sources) == 1:
        manifest = sources[0].manifest
        return CombinedFolders(tables, manifest.get("score_notes", {}), manifest.get("constant_parts", {}))
    variants = _stored_variants(sources, tables["trials"])
    shared_labels = _shared_labels(variants)
    new_labels = {}
    score_notes: dict[str, list[str]] = {}
    constant_parts = {}
    for variant in variants:
        label = shared_labels[variant.identity()]
        new_labels[f"{variant.results.path}\n{variant.label}"] = label
        notes = variant.results.manifest.get("score_notes", {}).get(variant.label, [])
        score_notes[label] = list(dict.fromkeys([*score_notes.get(label, []), *notes]))
        if variant.label in variant.results.manifest.get("constant_parts", {}):
            constant_parts[label] = variant.results.manifest["constant_parts"][variant.label]

    # An id says nothing of the data, nor of a training option that is newer than the id's recipe.
    same_config = ("variant", "architecture", *SETTINGS)
    first_id = pl.col("config").first().over(same_config)
    trials = (
        tables["trials"]
        .with_columns(variant=pl.concat_str("folder", "variant", separator="\n").replace(new_labels))
        .with_columns(config=pl.concat_str(first_id, "variant", *SETTINGS, separator=" ", ignore_nulls=True))
        .sort(pl.col("status") != "complete", "trial")
        .unique(["config", "seed"], keep="first")
        .sort("trial")
    )
    return CombinedFolders(tables | {"trials": trials}, score_notes, constant_parts)


def stored_config() -> pl.Expr:
    """Return the column `config` as a folder stores it, without what `like_for_like` adds to make it unique."""
    return pl.col("config").str.split(" ").list.first()


def _stored_variants(sources: Sequence[Results], trials: pl.LazyFrame) -> list[_StoredVariant]:
    """Return the variants that have rows."""
    found = trials.select("folder", "variant", "metric").unique().collect()
    metrics = {(folder, label): metric for folder, label, metric in found.rows()}
    variants = []
    for results in sources:
        for label, recorded in results.manifest["variants"].items():
            metric = metrics.get((str(results.path), label))
            if metric is None:
                continue
            variant = _StoredVariant(
                results=results,
                label=label,
                task=recorded["task"] | {"metric": metric},
                data_checksum=recorded["data checksum"],
                code_checksum=recorded["task code checksum"],
                modules=recorded.get("task modules"),
            )
            variants.append(variant)
    return [_with_known_modules(variant, variants) for variant in variants]


def _with_known_modules(variant: _StoredVariant, variants: Sequence[_StoredVariant]) -> _StoredVariant:
    """Return the variant, with any unknown `modules` taken from the otherwise equal variants, if those agree."""
    if variant.modules is not None:
        return variant
    recorded = [other for other in variants if other.modules is not None]
    alike = [other.modules for other in recorded if other._replace(modules=None).identity() == variant.identity()]
    if alike and all(modules == alike[0] for modules in alike):
        return variant._replace(modules=alike[0])
    return variant


def _shared_labels(variants: Sequence[_StoredVariant]) -> dict[str, str]:
    """Return a label for each identity: the task's name, and what tells it from the others of that name.

    If the first folder has all of them, as a folder has those of its block study, they keep that folder's labels.
    """
    distinct: dict[str, _StoredVariant] = {}
    for variant in variants:
        distinct.setdefault(variant.identity(), variant)
    if all(variant.results is variants[0].results for variant in distinct.values()):
        return {identity: variant.label for identity, variant in distinct.items()}
    names = task_labels(_with_all_options([variant.task for variant in distinct.values()]))
    uses = Counter(names)
    labels = {}
    for name, (identity, variant) in zip(names, distinct.items(), strict=True):
        labels[identity] = name if uses[name] == 1 else f"{name} (data of {variant.results.path})"
    return labels


def _with_all_options(tasks: Sequence[Mapping[str, Any]]) -> list[tuple[str, dict[str, Any]]]:
    """Return each task's name and options, with None for an option that only other tasks have."""
    every_option = dict.fromkeys(option for task in tasks for option in task)
    return [(task["name"], {**every_option, **task}) for task in tasks]

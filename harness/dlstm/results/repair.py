"""The way forward for a folder that has lost files, when there is no copy. Nothing is deleted."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dlstm.results.commits import CommitRecord, milliseconds_now
from dlstm.results.editing import finish_swaps, locked, replace_table, save_record
from dlstm.results.folder import DETAILS, FORMAT_VERSION, TABLES, Folder, batch_of, is_merged
from dlstm.results.manifest import completed, has_lost_protocols, manifest_content, unknown_checksum, usable_keys
from dlstm.results.reader import READ_ERRORS
from dlstm.results.schema import HAS_ROWS_IN, empty_table, with_current_columns
from dlstm.results.snapshot import ADDED_IN_FORMAT, Snapshot, scan_files, take_snapshot, without_repeats
from dlstm.support.errors import DlstmError
from dlstm.support.files import refuse_link_out_of


class RepairSummary(NamedTuple):
    """What a repair did."""

    set_aside: Path  # where the files are that it replaced
    trials_kept: int
    trials_removed: int  # of those that still had a row in `trials`
    can_resume: bool  # not if the manifest's record of the data and the options was lost


def repair(path: Path, *, keep_trials: bool = False) -> RepairSummary | None:
    """Make a folder whole again, without the trials that have lost rows. Returns None if nothing is wrong with it.

    With `keep_trials`, a trial stays as long as it has its row in `trials`.
    """
    folder = Folder(path)
    if not folder.manifest_file.exists() and not folder.has_results():
        folder.manifest()  # it says that this is no results folder
    with locked(folder):
        finish_swaps(folder)
        manifest = _whole_manifest(folder)
        known = manifest or _remains_of_manifest(folder)
        readable = _read_files(folder)
        unreadable = {file for table in TABLES for file in folder.files(table)} - readable.keys()
        snapshot = take_snapshot(folder, known["format"], unreadable)
        has_lost_rows = bool(snapshot.missing or unreadable)
        if manifest and not has_lost_rows:
            return None

        set_aside = folder.new_set_aside()
        if folder.staging.exists():
            folder.staging.rename(set_aside / "staging")
        folder.staging.mkdir()
        tables = {table: _joined(folder, table, readable) for table in TABLES}
        manifest = manifest or _rebuild_manifest(folder, known, tables["trials"], set_aside)
        kept = set(tables["trials"]["trial"])
        if not keep_trials:
            kept -= _incomplete_trials(tables, snapshot, readable)
        if has_lost_rows:
            _rewrite_tables(tables, kept, snapshot, set_aside)
        folder.staging.rmdir()
    can_resume = not has_lost_protocols(manifest)
    return RepairSummary(set_aside, len(kept), len(tables["trials"]) - len(kept), can_resume)


def _whole_manifest(folder: Folder) -> dict[str, Any] | None:
    try:
        return folder.manifest()
    except DlstmError:
        return None


def _remains_of_manifest(folder: Folder) -> dict[str, Any]:
    """Return the valid keys of a manifest that is damaged or missing. `format` is always among them."""
    refuse_link_out_of(folder.path, folder.manifest_file)
    known = usable_keys(folder.manifest_file.read_bytes()) if folder.manifest_file.is_file() else {}
    by_tables = max((version for table, version in ADDED_IN_FORMAT.items() if folder.files(table)), default=1)
    known.setdefault("format", FORMAT_VERSION if folder.commits_file.exists() else by_tables)
    folder.refuse_newer_format(known["format"])
    return known


def _rebuild_manifest(folder: Folder, known: dict[str, Any], trials: pl.DataFrame, set_aside: Path) -> dict[str, Any]:
    """Write a manifest from the keys that are `known` and from the rows, and return it."""
    variants = {}
    for row in trials.drop_nulls("variant").unique("variant", keep="first", maintain_order=True).to_dicts():
        options = {name.removeprefix("task_"): value for name, value in row.items() if name.startswith("task_")}
        variants[row["variant"]] = {"task": {**options, "name": row["task"]}, "data checksum": unknown_checksum()}
    manifest = completed({"variants": variants, "seeds": trials["seed"].max() or 1} | known, folder.path.resolve().name)

    outdated = [folder.manifest_file]
    if "id" not in known:  # the mirror finds its runs by the id, so it would add them all again
        outdated += folder.path.glob(f"{folder.mlflow_store.name}*")
    folder.move_into(set_aside, [file for file in outdated if file.exists()])
    folder.publish(folder.manifest_file, manifest_content(manifest))
    return manifest


def _read_files(folder: Folder) -> dict[Path, pl.DataFrame]:
    """Return the rows of each table file that is not damaged."""
    readable = {}
    for table in TABLES:
        for file in folder.files(table):
            try:
                readable[file] = with_current_columns(table, scan_files([file])).collect()
            except PermissionError:  # it does not show that the file is damaged
                raise
            except READ_ERRORS:
                continue
    return readable


def _joined(folder: Folder, table: str, readable: Mapping[Path, pl.DataFrame]) -> pl.DataFrame:
    files = without_repeats([file for file in folder.files(table) if file in readable])
    return pl.concat([empty_table(table).collect(), *(readable[file] for file in files)], how="diagonal_relaxed")


def _incomplete_trials(
    tables: Mapping[str, pl.DataFrame], snapshot: Snapshot, readable: Mapping[Path, pl.DataFrame]
) -> set[int]:
    """Return the trials that had details in a lost file."""
    incomplete: set[int] = set()
    for table in {each.table for each in snapshot.missing} & set(DETAILS):
        missing = [each for each in snapshot.missing if each.table == table]
        with_rows = set(tables[table]["trial"])
        for file in snapshot.files["trials"]:
            first = 0 if is_merged(file) else batch_of(file)
            if any(each.first <= batch_of(file) and first <= each.last for each in missing):
                incomplete |= set(readable[file].filter(HAS_ROWS_IN[table])["trial"]) - with_rows
    return incomplete


def _rewrite_tables(tables: Mapping[str, pl.DataFrame], kept: set[int], snapshot: Snapshot, set_aside: Path) -> None:
    """Leave only the `kept` trials in the folder, and move the old files into `set_aside`."""
    folder = snapshot.folder
    recorded = snapshot.record.last_batch if snapshot.record else 0
    last_batch = max([0, recorded, *(batch_of(file) for table in TABLES for file in folder.files(table))])
    # The tables that show the loss come last, so that a repair that is killed is not taken for a finished one.
    with_missing_files = {each.table for each in snapshot.missing}
    for table in sorted(TABLES, key=lambda each: each in with_missing_files and each != "trials"):
        rows = tables[table].filter(pl.col("trial").is_in(kept)).sort("trial", maintain_order=True)
        replace_table(folder, table, rows, last_batch, keep_in=set_aside)
    files = {table: folder.files(table) for table in TABLES}
    save_record(folder, CommitRecord.of_files(files, set_aside_at=milliseconds_now()))
    folder.move_into(set_aside, [folder.weights_file(trial) for trial in set(folder.trials_with_weights()) - kept])

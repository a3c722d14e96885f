"""How a sweep adds its trials to a results folder, and recovers after a kill."""

import math
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import polars as pl
import pyarrow as pa

from dlstm.results.checkpoints import Checkpoints
from dlstm.results.commits import CommitRecord, milliseconds_now
from dlstm.results.editing import LOCK_NAME, finish_swaps, locked, parquet_content, replace_table, save_record
from dlstm.results.folder import TABLES, Folder, batch_name
from dlstm.results.manifest import completed, manifest_content
from dlstm.results.reader import Results, reading
from dlstm.results.schema import widened
from dlstm.results.snapshot import Snapshot, scan_files
from dlstm.support.errors import SpecError

Row: TypeAlias = dict[str, Any]

_COMMIT_SECONDS = 1.0


class _PendingTrial(NamedTuple):
    """An ended trial that awaits its commit. It is one object, so that an interrupt cannot leave half of it."""

    number: int
    rows: dict[str, list[Row]]  # by table
    weights: bytes | None


def check_destination(path: Path) -> None:
    """Refuse a place where results would mix with other files."""
    folder = Folder(path)
    if path.exists() and not path.is_dir():
        raise SpecError("out", str(path), "is a file. Name a new folder.")
    if not path.is_dir():
        return
    if folder.manifest_file.exists() or folder.has_results():
        folder.manifest()  # it names a manifest that is missing or damaged
    elif {each.name for each in path.iterdir()} - {LOCK_NAME, folder.staging.name}:
        raise SpecError("out", str(path), "holds other files and no sweep. Name a new or empty folder.")


class Writer:
    """A context manager that holds a folder's lock, and commits trials to it. It can be killed at any moment.

    Call `begin`, then `add` and `commit` as trials end, and `merge` last.
    """

    checkpoints: Checkpoints  # from `begin` on

    def __init__(self, path: Path, schemas: Mapping[str, pa.Schema]) -> None:
        self.folder = Folder(path)
        self._schemas = {table: pl.Schema(schema) for table, schema in schemas.items()}
        self._text_columns: dict[str, set[str]] = {}
        self._record = CommitRecord()
        self._pending: list[_PendingTrial] = []
        self._committed_at = 0.0
        self._lock = ExitStack()

    def __enter__(self) -> Self:
        check_destination(self.folder.path)
        with ExitStack() as lock:
            lock.enter_context(locked(self.folder))
            if self.folder.manifest_file.exists():
                self._snapshot()  # a folder that has lost files is refused before anything is concluded from it
            self._lock = lock.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._lock.__exit__(*exception)

    def begin(self, manifest: Mapping[str, Any], sweep_file: str) -> list[str]:
        """Recover from an earlier run, and record what this run is. Returns what the user should be told."""
        folder = self.folder
        manifest = completed(manifest, folder.path.resolve().name)
        finish_swaps(folder)
        shutil.rmtree(folder.staging, ignore_errors=True)
        folder.staging.mkdir()
        notices = self._resume(manifest) if folder.manifest_file.exists() else []
        self.checkpoints = Checkpoints(folder)
        for table, schema in self._schemas.items():
            self._text_columns[table] = {column for column, kind in schema.items() if kind == pl.String}
        folder.publish(folder.manifest_file, manifest_content(manifest))
        folder.publish(folder.sweep_file, sweep_file.encode())
        if self._record.last_batch == -1:
            self._write_batch(TABLES)  # batch 0 has no rows, and gives each table its schema
        return notices

    def add(self, trial: Row, details: Mapping[str, Sequence[Row]], weights: bytes | None) -> None:
        """Take a trial's row, its rows of the other tables and its weights, for the next commit."""
        tables = {**details, "trials": [trial]}
        cells = {table: [self._cells(table, row) for row in rows] for table, rows in tables.items()}
        self._pending.append(_PendingTrial(trial["trial"], cells, weights))

    def commit(self, *, when_due: bool = False) -> None:
        """Write the added trials as one batch. With `when_due`, do so at most once a second."""
        if when_due and time.monotonic() < self._committed_at + _COMMIT_SECONDS:
            return
        if self._pending:
            self._write_batch([table for table in TABLES if any(each.rows.get(table) for each in self._pending)])

    def merge(self) -> None:
        """Leave one file for each table."""
        self._merge_tables()
        shutil.rmtree(self.folder.staging)

    def _snapshot(self) -> Snapshot:
        results = Results(self.folder.path)
        return reading([results], results.snapshot)

    def _resume(self, manifest: Mapping[str, Any]) -> list[str]:
        """Clear away what has no committed row, and bring the tables up to date."""
        snapshot = self._snapshot()
        set_aside_at = snapshot.record.set_aside_at if snapshot.record else 0
        leftovers = self._remove_unfinished_commit(snapshot)
        if leftovers:
            set_aside_at = milliseconds_now()
        if snapshot.last_batch <= 0 and self.folder.manifest()["variants"] != manifest["variants"]:
            leftovers += Checkpoints(self.folder).files()  # before its first row, a folder takes any other sweep
        notices = []
        if leftovers:
            set_aside = self.folder.new_set_aside()
            self.folder.move_into(set_aside, leftovers)
            notices.append(f"Files that belong to no committed trial of this sweep were moved to {set_aside}.")
        self._record = CommitRecord.of_files(snapshot.files, set_aside_at)
        if snapshot.last_batch >= 0:
            self._merge_tables()
        return notices

    def _remove_unfinished_commit(self, snapshot: Snapshot) -> list[Path]:
        """Delete the files of a commit that the record shows to be unfinished. Returns the others that have no row."""
        folder = self.folder
        with_weights = set(folder.trials_with_weights())
        if with_weights:
            results = Results(folder.path)
            with_row = reading([results], lambda: results.scan()["trials"].select("trial").collect())
            with_weights -= set(with_row["trial"])
        without_row = {*snapshot.surplus, *map(folder.weights_file, with_weights)}

        record = snapshot.record or CommitRecord()
        unfinished = {folder.path / table / batch_name(record.last_batch + 1) for table in record.unfinished_tables}
        unfinished |= {folder.weights_file(trial) for trial in record.unfinished_weights}
        for file in without_row & unfinished:
            file.unlink()
        return sorted(without_row - unfinished)

    def _merge_tables(self) -> None:
        """Rewrite each table that has several files, or lacks a column that this sweep writes."""
        results = Results(self.folder.path)
        for table, files in self._snapshot().files.items():
            stored = reading([results], scan_files(files).collect_schema) if len(files) == 1 else None
            if stored == self._schemas[table]:
                continue
            rows = widened(results.table(table), self._schemas[table])
            self._schemas[table] = rows.schema
            if stored != rows.schema:
                replace_table(self.folder, table, rows, self._record.last_batch)
        files_now = {table: self.folder.files(table) for table in TABLES}
        self._record = CommitRecord.of_files(files_now, self._record.set_aside_at)
        save_record(self.folder, self._record)

    def _cells(self, table: str, row: Row) -> Row:
        return {column: self._cell(table, column, value) for column, value in row.items()}

    def _cell(self, table: str, column: str, value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return None  # NaN would sort above every number and spoil averages
        if value is not None and column in self._text_columns[table]:
            return str(value)
        return value

    def _write_batch(self, tables: Sequence[str]) -> None:
        """Commit the pending trials. If this is interrupted, the next commit writes the same batch again."""
        folder = self.folder
        weights = {trial.number: trial.weights for trial in self._pending if trial.weights is not None}
        started = self._record.started(tables, list(weights))
        save_record(folder, started)
        for number, content in weights.items():
            folder.publish(folder.weights_file(number), content)
        for table in tables:
            rows = [row for trial in self._pending for row in trial.rows.get(table, ())]
            # By way of polars, because pyarrow would first import pandas, while the workers wait.
            content = parquet_content(pl.from_dicts(rows, self._schemas[table]))
            folder.publish(folder.path / table / batch_name(started.last_batch + 1), content)
        finished = started.finished()
        save_record(folder, finished)
        self._record, self._pending = finished, []  # in one statement, or an interrupt could commit the trials twice
        self._committed_at = time.monotonic()
        self.checkpoints.drop_retired()

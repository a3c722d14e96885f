"""The only code that changes a results folder. It can be killed at any moment."""

import errno
import json
import math
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

import filelock
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dlstm.results.checkpoints import Checkpoints
from dlstm.results.folder import TABLES, Folder, batch_of
from dlstm.results.reader import Results
from dlstm.results.schema import arrow_schema, widened
from dlstm.support.errors import DlstmError, SpecError

Row: TypeAlias = dict[str, Any]

_COMMIT_SECONDS = 1.0
_OURS = {".lock", ".staging"}


def check_destination(path: Path) -> None:
    """Refuse a place where results would mix with other files."""
    if path.exists() and not path.is_dir():
        raise SpecError("out", str(path), "is a file. Name a new folder.")
    if path.is_dir() and not Folder(path).manifest_file.exists() and {p.name for p in path.iterdir()} - _OURS:
        raise SpecError("out", str(path), "holds other files and no sweep. Name a new or empty folder.")


class Writer:
    """A context manager that holds the folder's lock."""

    def __init__(self, path: Path, schemas: Mapping[str, pa.Schema]) -> None:
        self.folder, self._schemas = Folder(path), dict(schemas)
        self._lock = filelock.FileLock(path / ".lock", blocking=False)
        self._pending: list[dict[str, list[Row]]] = []  # for each trial, so that an interrupt cannot leave half of one
        self._texts = {table: {f.name for f in schema if f.type == pa.string()} for table, schema in schemas.items()}
        self._committed_at = 0.0
        self._next_batch = 0

    def __enter__(self) -> Self:
        check_destination(self.folder.path)
        self.folder.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            problem = f"Another sweep is writing to {self.folder.path}."
            raise DlstmError(f"{problem} Wait for it to end, or use another folder.") from None
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._lock.release()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            remedy = "What was committed is safe. Make room or move the folder, and run the command again to resume."
            raise DlstmError(f"The disk that holds {self.folder.path} is full ({error.strerror}). {remedy}") from None

    def begin(self, manifest: Mapping[str, Any], sweep_file: str) -> None:
        """Clear away what a killed run left half done, and record what this run is."""
        folder = self.folder
        for table in TABLES:
            if folder.table_folder(table) != folder.path / table:
                folder.table_folder(table).rename(folder.path / table)
        shutil.rmtree(folder.staging, ignore_errors=True)
        folder.staging.mkdir()
        self._next_batch = folder.last_batch() + 1
        for file in (file for table in TABLES for file in folder.files(table)):
            if batch_of(file) >= self._next_batch:
                file.unlink()
        if self._next_batch:
            self._migrate()
        self.checkpoints = Checkpoints(folder)
        if folder.manifest_file.exists() and folder.manifest().get("variants") != manifest.get("variants"):
            self.checkpoints.clear()  # before its first row, a folder takes any change of the data or the task
        folder.publish(folder.manifest_file, json.dumps(manifest, indent=2, ensure_ascii=False).encode())
        folder.publish(folder.path / "sweep.yaml", sweep_file.encode())
        if self._next_batch == 0:
            self._write_batch()  # so that an empty table has its schema

    def drop_weights_except(self, trials: set[int]) -> None:
        """Weights are written before their row, so a killed run may have left some without one."""
        for file in (self.folder.path / "weights").glob("*.safetensors"):
            if file.stem.isdecimal() and int(file.stem) not in trials:
                file.unlink()

    def add(self, trial: Row, details: Mapping[str, Sequence[Row]], weights: bytes | None) -> None:
        """A trial's row, and its rows of the other tables."""
        if weights is not None:
            self.folder.publish(self.folder.weights_file(trial["trial"]), weights)
        tables = {**details, "trials": [trial]}
        self._pending.append({table: [self._cells(table, row) for row in rows] for table, rows in tables.items()})

    def commit(self, *, when_due: bool = False) -> None:
        if self._pending and not (when_due and time.monotonic() < self._committed_at + _COMMIT_SECONDS):
            self._write_batch()

    def merge(self) -> None:
        """Leave one file for each table. A reader sees the old files or the new one, and never both."""
        for table in TABLES:
            if len(files := self.folder.files(table)) > 1:
                self._swap(table, pa.concat_tables(pq.ParquetFile(file).read() for file in files).sort_by("trial"))
        shutil.rmtree(self.folder.staging)

    def _migrate(self) -> None:
        """So that a table's files all have one schema. The manifest changes last, and until then this can be redone."""
        results = Results(self.folder.path)
        for table in TABLES:
            rows = widened(results.table(table), pl.Schema(self._schemas[table]))
            schema = self._schemas[table] = arrow_schema(rows.schema)
            files = self.folder.files(table)
            if (
                not files
                or pl.scan_parquet(files[0], glob=False, hive_partitioning=False).collect_schema() != rows.schema
            ):
                self._swap(table, rows.to_arrow().cast(schema))

    def _swap(self, table: str, rows: pa.Table) -> None:
        folder = self.folder
        current, staged, old = folder.path / table, folder.staging / table, folder.staging / f"old-{table}"
        current.mkdir(exist_ok=True)
        strays = set(current.iterdir()) - set(folder.files(table))  # a user's own
        folder.publish(staged / f"{self._next_batch - 1:08}-all.parquet", _parquet(rows))
        for stray in strays:
            (shutil.copytree if stray.is_dir() else shutil.copy2)(stray, staged / stray.name)
        current.rename(old)
        staged.rename(current)
        shutil.rmtree(old)

    def _cells(self, table: str, row: Row) -> Row:
        return {column: self._cell(table, column, value) for column, value in row.items()}

    def _cell(self, table: str, column: str, value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return None  # NaN would sort above every number and spoil averages
        return str(value) if value is not None and column in self._texts[table] else value

    def _write_batch(self) -> None:
        """If this is interrupted, the next commit writes the same batch again, under the same number."""
        for table in TABLES:
            rows = [row for trial in self._pending for row in trial.get(table, ())]
            if rows or self._next_batch == 0:
                # By way of polars, because pyarrow would first import pandas, while the workers wait.
                schema = self._schemas[table]
                content = _parquet(pl.from_dicts(rows, pl.Schema(schema)).to_arrow().cast(schema))
                self.folder.publish(self.folder.path / table / f"{self._next_batch:08}.parquet", content)
        self._pending, self._next_batch = [], self._next_batch + 1
        self._committed_at = time.monotonic()
        self.checkpoints.drop_retired()


def _parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()

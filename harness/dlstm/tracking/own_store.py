"""A results folder's own MLflow store, and all the SQL that dlstm runs on MLflow's tables.

Those tables are no public interface, so pyproject.toml allows one minor release of MLflow, and tests/tracking compares
each use with MLflow's client. The reasons, with times from `reversal-short` in benchmarks/tune.py:

- `FileSink` writes a batch of runs in one transaction, where the client takes a dozen for each run. It saves 8%.
- `prepare_store` copies an empty store from the user's cache, where MLflow would run every migration. It saves 7%.
- `relocate_artifacts` keeps a moved folder's artifacts working. MLflow cannot change their location.
- `prepare_store` also reads a store's schema revision, because MLflow would migrate an older store in place, unasked.
"""

import os
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch

from dlstm.results.folder import Folder, damaged
from dlstm.support.environment import environment_variables
from dlstm.support.errors import DlstmError
from dlstm.support.files import refuse_link, refuse_link_out_of, write_atomically
from dlstm.tracking.runs import SWEEP_TAG, RunContent, StoredRun
from dlstm.tracking.store import ENVIRONMENT, artifacts_uri, local_uri, rename_remedy

_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")  # an SQLite journal ends with it only after a file's name


def prepare_store(folder: Folder) -> None:
    """Create the folder's store, or refuse one that the installed MLflow cannot use as it is."""
    _refuse_unwritable_store(folder)
    if not folder.mlflow_store.exists():
        _create_store(folder)
        return
    _refuse_super_journal(folder)
    try:
        revision = _revision(folder.mlflow_store)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise
        raise damaged(folder.mlflow_store, error, rename_remedy(folder)) from None
    if revision != _installed_revision(folder):
        problem = f"{folder.mlflow_store} is from another version of MLflow than {version('mlflow')}."
        upgrade = f"To keep the notes in an older store, convert it with `mlflow db upgrade {local_uri(folder)}`."
        raise DlstmError(f"{problem} {rename_remedy(folder)} {upgrade}")


def refuse_linked_artifacts(folder: Folder) -> None:
    """Refuse a link out of `artifacts/`, which the mirror would write through and MLflow's server would follow."""
    refuse_link(folder.artifacts)
    for path in folder.artifacts.rglob("*"):
        if path.is_symlink():
            refuse_link_out_of(folder.artifacts, path)


def relocate_artifacts(folder: Folder, experiment: str) -> None:
    """Point an experiment's artifacts at the folder's `artifacts/`, wherever the store said that they were."""
    locations = [
        ("experiments", "artifact_location", ":root"),
        ("runs", "artifact_uri", ":root || '/' || run_uuid || '/artifacts'"),
        ("logged_models", "artifact_location", ":root || '/models/' || model_id || '/artifacts'"),
    ]
    with _transaction(folder.mlflow_store) as store:
        for table, column, location in locations:
            store.execute(
                f"UPDATE {table} SET {column} = {location} WHERE experiment_id = :id AND {column} IS NOT {location}",
                {"root": artifacts_uri(folder), "id": int(experiment)},
            )


class FileSink:
    """A `RunSink` that writes rows straight into the folder's own store."""

    def __init__(self, folder: Folder, experiment: str, sweep: str) -> None:
        self._file = folder.mlflow_store
        self._artifacts = artifacts_uri(folder)
        self._experiment = int(experiment)
        self._sweep = sweep

    def stored(self) -> list[StoredRun]:
        """Return this sweep's runs, the deleted ones too."""
        tags_of_the_sweep = (
            "SELECT run_uuid, start_time, status, lifecycle_stage, key, value FROM runs JOIN tags USING (run_uuid)"
            " WHERE experiment_id = ? AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = ? AND value = ?)"
        )
        runs: dict[str, StoredRun] = {}
        with _transaction(self._file) as store:
            rows = store.execute(tags_of_the_sweep, [self._experiment, SWEEP_TAG, self._sweep])
            for run, started, status, stage, key, value in rows:
                if run not in runs:
                    runs[run] = StoredRun(run, {}, started, unfinished=status == "RUNNING", deleted=stage == "deleted")
                runs[run].tags[key] = value
        return list(runs.values())

    def write(self, runs: Sequence[tuple[str | None, RunContent]]) -> list[str]:
        """Fill the runs that have an id, and create the others. Returns every id."""
        ids = [run or uuid.uuid4().hex for run, _ in runs]
        with _transaction(self._file) as store:
            for run, (_, content) in zip(ids, runs, strict=True):
                self._write_run(store, run, content)
        return ids

    def _write_run(self, store: sqlite3.Connection, run: str, content: RunContent) -> None:
        artifacts = f"{self._artifacts}/{run}/artifacts"
        store.execute(
            "INSERT INTO runs (run_uuid, name, experiment_id, status, start_time, end_time, artifact_uri, user_id,"
            " source_type, source_name, entry_point_name, source_version, lifecycle_stage)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, 'unknown', 'UNKNOWN', '', '', '', 'active')"
            " ON CONFLICT DO UPDATE SET status = excluded.status, end_time = excluded.end_time",
            [run, content.name, self._experiment, content.status, content.started, content.ended, artifacts],
        )
        tags = content.tags | {SWEEP_TAG: self._sweep, "mlflow.runName": content.name}
        for table, values in ("tags", tags), ("params", content.params):
            rows = ((run, key, value) for key, value in values.items())
            store.executemany(f"INSERT OR IGNORE INTO {table} (run_uuid, key, value) VALUES (?, ?, ?)", rows)
        latest = {point.name: point for point in content.metrics}
        for table, points in ("metrics", content.metrics), ("latest_metrics", latest.values()):
            columns = "(run_uuid, key, value, timestamp, step, is_nan) VALUES (?, ?, ?, ?, ?, 0)"
            store.executemany(f"INSERT OR REPLACE INTO {table} {columns}", ((run, *point) for point in points))


def _refuse_unwritable_store(folder: Folder) -> None:
    """Refuse a folder whose store or artifacts cannot be written, or only through a link."""
    for file in folder.mlflow_store, *_journals(folder):
        refuse_link(file)
    refuse_linked_artifacts(folder)
    for path in folder.path, folder.mlflow_store:
        if path.exists() and not os.access(path, os.W_OK):
            remedy = "Use a copy of the folder that you can write to, or give `dlstm sync` another --tracking-uri."
            raise DlstmError(f"{path} is read-only, and MLflow's store is kept there. {remedy}")


def _refuse_super_journal(folder: Folder) -> None:
    """Refuse a journal that names a further file, anywhere, which SQLite would read and delete. MLflow writes none."""
    journal = Path(f"{folder.mlflow_store}-journal")
    with suppress(FileNotFoundError), journal.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_JOURNAL_MAGIC)))
        if file.read() == _JOURNAL_MAGIC:
            raise damaged(journal, "it names another file", rename_remedy(folder))


def _create_store(folder: Folder) -> None:
    stale_journals = [file for file in _journals(folder) if file.exists()]
    if stale_journals:  # they belong to a store that was renamed, and SQLite would apply them to the new one
        folder.move_into(folder.new_set_aside(), stale_journals)
    # Whole or not at all: MLflow can never open a store whose creation was cut short.
    with _empty_store(folder) as empty:
        _set_default_artifacts(empty, artifacts_uri(folder))
        empty.replace(folder.mlflow_store)


def _installed_revision(folder: Folder) -> str | None:
    with _empty_store(folder) as empty:
        return _revision(empty)


@contextmanager
def _empty_store(folder: Folder) -> Iterator[Path]:
    """Yield a temporary file in the folder that is an empty store of the installed MLflow."""
    with TemporaryDirectory(dir=folder.path, prefix=".") as scratch:
        temporary = Folder(Path(scratch))
        cached = _cached_store()
        try:
            _revision(cached)
        except sqlite3.DatabaseError:  # it is not in the cache, or damaged
            _create_with_mlflow(temporary)
            with suppress(OSError):  # a read-only home only costs time
                cached.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(cached, temporary.mlflow_store.read_bytes())
        else:
            temporary.mlflow_store.write_bytes(cached.read_bytes())
        yield temporary.mlflow_store


def _create_with_mlflow(folder: Folder) -> None:
    with environment_variables(ENVIRONMENT):
        import mlflow  # only now: it is slow to import, and `dlstm ui` seldom needs it

        mlflow.MlflowClient(local_uri(folder)).search_experiments()
    _set_default_artifacts(folder.mlflow_store, "")  # it names the working folder, which no copy should reveal


def _cached_store() -> Path:
    return Path(pooch.os_cache("dlstm"), f"mlflow-{version('mlflow')}.db")


def _journals(folder: Folder) -> list[Path]:
    return [Path(f"{folder.mlflow_store}-{suffix}") for suffix in ("journal", "wal", "shm")]


def _revision(file: Path) -> str | None:
    with _transaction(file) as store:
        return store.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]


def _set_default_artifacts(file: Path, location: str) -> None:
    with _transaction(file) as store:
        store.execute("PRAGMA secure_delete = ON")
        store.execute("UPDATE experiments SET artifact_location = ?", [location])


@contextmanager
def _transaction(file: Path) -> Iterator[sqlite3.Connection]:
    must_exist = f"{file.absolute().as_uri()}?mode=rw"
    with closing(sqlite3.connect(must_exist, uri=True, timeout=60)) as store, store:
        yield store

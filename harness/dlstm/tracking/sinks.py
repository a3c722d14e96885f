"""Two ways to put runs into a store: MLflow's client for any, and whole batches of rows for a folder's own file."""

import re
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType

from dlstm.tracking.runs import Content

SWEEP = "dlstm.sweep"  # the tag of every run that is ours

_REQUESTS_AT_ONCE = 4


class Stored(NamedTuple):
    id: str
    tags: dict[str, str]
    unfinished: bool
    deleted: bool


class ClientSink:
    def __init__(self, client: MlflowClient, experiment: str, sweep: str) -> None:
        self._client, self._experiment, self._sweep = client, experiment, re.sub(r"[^0-9a-f]", "", sweep)

    def stored(self) -> Iterator[Stored]:
        ours, token = f"tags.`{SWEEP}` = '{self._sweep}'", None
        while True:
            page = self._client.search_runs([self._experiment], ours, ViewType.ALL, page_token=token)
            for info, tags in ((run.info, run.data.tags) for run in page):
                yield Stored(info.run_id, tags, info.status == "RUNNING", info.lifecycle_stage == "deleted")
            if not (token := page.token):
                return

    def write(self, runs: Sequence[tuple[str | None, Content]]) -> list[str]:
        """Fill the runs that have an id, and create the others. Returns every id."""
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE if self._client.tracking_uri.startswith("http") else 1) as pool:
            return list(pool.map(lambda each: self._write_one(*each), runs))

    def _write_one(self, run: str | None, content: Content) -> str:
        tags = content.tags | {SWEEP: self._sweep}
        run = run or self._client.create_run(self._experiment, content.started, tags, content.name).info.run_id
        params, labels = [Param(*each) for each in content.params.items()], [RunTag(*each) for each in tags.items()]
        self._client.log_batch(run, [Metric(*point) for point in content.metrics], params, labels)
        self._client.set_terminated(run, content.status, content.ended)
        return run


class FileSink:
    """The client takes a dozen transactions for a run, and more processor time than a short trial does."""

    def __init__(self, file: Path, experiment: str, sweep: str, artifacts: str) -> None:
        self._file, self._experiment, self._sweep, self._artifacts = file, int(experiment), sweep, artifacts
        with self._transaction() as store:  # locations are absolute, and the folder may have moved
            [(before,)] = store.execute(
                "SELECT artifact_location FROM experiments WHERE experiment_id = ?", [experiment]
            )
            places = {"experiments": "artifact_location", "runs": "artifact_uri", "logged_models": "artifact_location"}
            for table, column in places.items() if before != artifacts else []:
                moved = f"UPDATE {table} SET {column} = replace({column}, ?, ?) WHERE experiment_id = ?"
                store.execute(moved, [before, artifacts, self._experiment])

    def stored(self) -> Iterator[Stored]:
        runs: dict[str, Stored] = {}
        ours = (
            "SELECT run_uuid, status, lifecycle_stage, key, value FROM runs JOIN tags USING (run_uuid)"
            " WHERE experiment_id = ? AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = ? AND value = ?)"
        )
        with self._transaction() as store:
            for run, status, stage, key, value in store.execute(ours, [self._experiment, SWEEP, self._sweep]):
                runs.setdefault(run, Stored(run, {}, status == "RUNNING", stage == "deleted")).tags[key] = value
        return iter(runs.values())

    def write(self, runs: Sequence[tuple[str | None, Content]]) -> list[str]:
        ids = [run or uuid.uuid4().hex for run, _ in runs]
        with self._transaction() as store:
            for run, (_, content) in zip(ids, runs, strict=True):
                self._write_one(store, run, content)
        return ids

    def _write_one(self, store: sqlite3.Connection, run: str, content: Content) -> None:
        store.execute(
            "INSERT INTO runs (run_uuid, name, experiment_id, status, start_time, end_time, artifact_uri, user_id,"
            " source_type, source_name, entry_point_name, source_version, lifecycle_stage)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, 'unknown', 'UNKNOWN', '', '', '', 'active')"
            " ON CONFLICT DO UPDATE SET status = excluded.status, end_time = excluded.end_time",
            [
                run,
                content.name,
                self._experiment,
                content.status,
                content.started,
                content.ended,
                f"{self._artifacts}/{run}/artifacts",
            ],
        )
        tags = content.tags | {SWEEP: self._sweep, "mlflow.runName": content.name}
        for table, values in ("tags", tags), ("params", content.params):
            rows = ((run, *each) for each in values.items())
            store.executemany(f"INSERT OR IGNORE INTO {table} (run_uuid, key, value) VALUES (?, ?, ?)", rows)
        latest = {point[0]: point for point in content.metrics}
        for table, points in ("metrics", content.metrics), ("latest_metrics", latest.values()):
            columns = "(run_uuid, key, value, timestamp, step, is_nan) VALUES (?, ?, ?, ?, ?, 0)"
            store.executemany(f"INSERT OR REPLACE INTO {table} {columns}", ((run, *point) for point in points))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._file, timeout=60)) as store, store:
            yield store

"""How runs get into a store. MLflow's client reaches any store; `own_store.FileSink` is faster for a folder's own."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from dlstm.tracking.runs import SWEEP_TAG, RunContent, StoredRun

_REQUESTS_AT_ONCE = 4


class RunSink(Protocol):
    """One sweep's runs in one experiment of a store."""

    def stored(self) -> list[StoredRun]:
        """Return this sweep's runs, the deleted ones too."""

    def write(self, runs: Sequence[tuple[str | None, RunContent]]) -> list[str]:
        """Fill the runs that have an id, and create the others. Returns every id."""


class ClientSink:
    """A `RunSink` that uses MLflow's client."""

    def __init__(self, client: MlflowClient, experiment: str, sweep: str) -> None:
        self._client = client
        self._experiment = experiment
        self._sweep = re.sub(r"[^0-9a-f]", "", sweep)  # it goes into a query, and the folder may be someone else's

    def stored(self) -> list[StoredRun]:
        """Return this sweep's runs, the deleted ones too."""
        of_the_sweep = f"tags.`{SWEEP_TAG}` = '{self._sweep}'"
        runs = []
        token = None
        while True:
            page = self._client.search_runs([self._experiment], of_the_sweep, ViewType.ALL, page_token=token)
            runs += [_stored_run(run) for run in page]
            token = page.token
            if not token:
                return runs

    def write(self, runs: Sequence[tuple[str | None, RunContent]]) -> list[str]:
        """Fill the runs that have an id, and create the others. Returns every id."""
        threads = _REQUESTS_AT_ONCE if self._client.tracking_uri.startswith("http") else 1
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda each: self._write_run(*each), runs))

    def _write_run(self, run: str | None, content: RunContent) -> str:
        tags = content.tags | {SWEEP_TAG: self._sweep}
        if run is None:
            run = self._client.create_run(self._experiment, content.started, tags, content.name).info.run_id
        self._client.log_batch(
            run,
            metrics=[Metric(*point) for point in content.metrics],
            params=[Param(key, value) for key, value in content.params.items()],
            tags=[RunTag(key, value) for key, value in tags.items()],
        )
        self._client.set_terminated(run, content.status, content.ended)
        return run


def _stored_run(run: Run) -> StoredRun:
    info = run.info
    unfinished = info.status == "RUNNING"
    return StoredRun(info.run_id, run.data.tags, info.start_time, unfinished, deleted=info.lifecycle_stage == "deleted")

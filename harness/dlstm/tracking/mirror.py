"""One MLflow run for each row of `trials`. Mirroring the same rows twice changes nothing."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, ViewType

from dlstm.results.reader import Results, reading

_SWEEP, _TRIAL = "dlstm.sweep", "dlstm.trial"
_RUN_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
_SCORES = ("valid_score", "test_score", "valid_loss", "trivial_score", "best_epoch", "epochs", "train_seconds")
_TAGS = ("status", "error", "backend", "device")
_UNLOGGED = ("trial", "started_at", "search_point", "maximize")
# A curve is named apart from the trial's own score, because MLflow's tables show a metric's last value.
_CURVES = {"train_loss": "train_loss", "valid_loss": "epoch_valid_loss", "valid_score": "epoch_valid_score"}


class Mirror:
    def __init__(self, results: Results, uri: str, artifacts: str | None) -> None:
        self._results, self._client = results, MlflowClient(uri)
        self.experiment = self._open_experiment(results.manifest["name"], artifacts)
        runs = {int(run.data.tags[_TRIAL]): run.info for run in self._existing_runs()}
        # A run that is still open was cut short, and is filled in again.
        self._open = {trial: info.run_id for trial, info in runs.items() if info.status == "RUNNING"}
        self._done = set(runs) - set(self._open)
        self._last_batch = -1

    def catch_up(self) -> None:
        last_batch = self._results.last_batch()
        if last_batch == self._last_batch:
            return

        def read() -> list[pl.DataFrame]:
            tables = self._results.scan(self._last_batch)
            return pl.collect_all([tables["trials"], tables["epochs"], tables["blocks"].filter("extra")])

        trials, *details = reading([self._results], read)
        epochs, blocks = (frame.rows_by_key("trial", named=True) for frame in details)
        for row in trials.iter_rows(named=True):
            if (trial := row["trial"]) not in self._done:
                self._log(row, epochs.get(trial, []), blocks.get(trial, []))
                self._done.add(trial)
        self._last_batch = last_batch

    def _open_experiment(self, name: str, artifacts: str | None) -> str:
        if (experiment := self._client.get_experiment_by_name(name)) is None:
            return self._client.create_experiment(
                name, artifacts, {"mlflow.experimentKind": "custom_model_development"}
            )
        if experiment.lifecycle_stage == "deleted":  # it keeps its name, and the user wants it gone
            return self._open_experiment(f"{name}+", artifacts)
        return experiment.experiment_id

    def _existing_runs(self) -> Iterator[Run]:
        ours, token = f"tags.`{_SWEEP}` = '{re.sub(r'[^0-9a-f]', '', self._results.manifest['id'])}'", None
        while True:
            page = self._client.search_runs([self.experiment], ours, ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _log(self, row: dict[str, Any], epochs: list[dict[str, Any]], blocks: list[dict[str, Any]]) -> None:
        started = int(row["started_at"].timestamp() * 1000)
        ended = started + int(row["train_seconds"] * 1000)
        tags = {_SWEEP: self._results.manifest["id"], _TRIAL: str(row["trial"])}
        tags |= {name: row[name] for name in _TAGS if row[name] is not None}
        name = f"{row['architecture']} #{row['trial']}"
        run = self._open.get(row["trial"]) or self._client.create_run(self.experiment, started, tags, name).info.run_id

        points = [(name, row[name], ended, 0) for name in _SCORES]
        for block in blocks:
            prefix = f"blocks/{block['source']}_to_{block['target']}"
            points += [(f"{prefix}/{name}", block[name], ended, 0) for name in ("rms", "ablation")]
        now = started
        for epoch in epochs:
            now += int(epoch["seconds"] * 1000)
            points += [(name, epoch[column], now, epoch["epoch"]) for column, name in _CURVES.items()]
        described = {name: value for name, value in row.items() if name not in _SCORES + _TAGS + _UNLOGGED}
        self._client.log_batch(
            run,
            [Metric(*point) for point in points if point[1] is not None],
            [Param(name, str(value)) for name, value in described.items() if value is not None],
        )
        self._client.set_terminated(run, _RUN_STATUS[row["status"]], ended)

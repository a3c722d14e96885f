"""Keeps a store's runs in step with a results folder. Mirroring twice changes nothing.

Each trial is a run, nested below the run of its group. A group is a ranked configuration, or a search or a tuning.
"""

import polars as pl
from mlflow import MlflowClient

from dlstm.analysis.ranking import IS_RANKED, ranking
from dlstm.results.commits import CommitRecord
from dlstm.results.reader import Results, reading
from dlstm.tracking.own_store import FileSink, prepare_store, refuse_linked_artifacts, relocate_artifacts
from dlstm.tracking.runs import (
    SWEEP_TAG,
    Row,
    RunContent,
    StoredRun,
    configuration_run,
    stage_run,
    start_time,
    trial_run,
)
from dlstm.tracking.sinks import ClientSink, RunSink
from dlstm.tracking.store import artifacts_uri, is_server, local_uri, takes_artifacts

_TRIAL_TAG = "dlstm.trial"
_GROUP_TAG = "dlstm.group"
_PARENT_TAG = "mlflow.parentRunId"
_RUNS_AT_ONCE = 2000
_GROUP_OF_A_TRIAL = pl.when(IS_RANKED).then("config").otherwise(pl.concat_str("origin", "variant", separator=": "))


class Mirror:
    """The runs of one results folder in the store at `uri`, or in the folder's own store if that is None."""

    def __init__(self, results: Results, uri: str | None) -> None:
        folder = results.folder
        self.results = results
        self.has_own_store = uri is None
        self.takes_artifacts = takes_artifacts(folder, uri)
        if self.has_own_store:
            prepare_store(folder)
        elif not is_server(uri):
            refuse_linked_artifacts(folder)
        self.client = MlflowClient(uri or local_uri(folder))
        artifacts = None if is_server(uri) else artifacts_uri(folder)
        self.experiment = self._open_experiment(results.manifest["name"], artifacts)
        self._sink: RunSink
        if self.has_own_store:
            relocate_artifacts(folder, self.experiment)
            self._sink = FileSink(folder, self.experiment, results.manifest["id"])
        else:
            self._sink = ClientSink(self.client, self.experiment, results.manifest["id"])

        self._mirrored_trials: set[int] = set()
        self._unfinished_runs: dict[int, str] = {}  # by trial: cut short, or not yet below their group's run
        self._group_runs: dict[str, str] = {}
        self._deleted_groups: set[str] = set()  # by the user, who wants them gone
        for run in self._without_orphans(self._sink.stored()):
            self._note_stored(run)
        self._last_batch = -1
        self._ranked_trials = pl.DataFrame()
        self._ranked_blocks = pl.DataFrame()
        self._ranked_taps = pl.DataFrame()

    def catch_up(self) -> None:
        """Add a run for each trial that has been committed since the last call, and update its group's run."""
        last_batch = self.results.folder.last_batch()
        if last_batch == self._last_batch:
            return

        def read() -> list[pl.DataFrame]:
            tables = self.results.scan(self._last_batch)
            extra_blocks = tables["blocks"].filter("extra")
            return pl.collect_all([tables["trials"], tables["epochs"], extra_blocks, tables["taps"]])

        trials, epochs, blocks, taps = reading([self.results], read)
        trials = trials.with_columns(group=_GROUP_OF_A_TRIAL)
        self._remember_ranked(trials.filter(IS_RANKED), blocks, taps)
        is_new = pl.Series([trial not in self._mirrored_trials for trial in trials["trial"]], dtype=pl.Boolean)
        for rows in trials.filter(is_new).iter_slices(_RUNS_AT_ONCE):
            self._log_groups(rows)  # first, so that a trial's run shows that its group's is up to date
            self._log_trials(rows, epochs, blocks)
        self._last_batch = last_batch

    def run_of(self, config: str) -> str | None:
        """Return the id of a configuration's run, or None if the user has deleted it."""
        return None if config in self._deleted_groups else self._group_runs.get(config)

    def _open_experiment(self, name: str, artifacts: str | None) -> str:
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            return self.client.create_experiment(name, artifacts, {"mlflow.experimentKind": "custom_model_development"})
        if experiment.lifecycle_stage == "deleted":  # it keeps its name, and the user wants it gone
            return self._open_experiment(f"{name}+", artifacts)
        return experiment.experiment_id

    def _without_orphans(self, runs: list[StoredRun]) -> list[StoredRun]:
        """Move the runs of trials that were set aside to MLflow's deleted runs, and return the others."""
        record = CommitRecord.read(self.results.folder)
        if record is None or not record.set_aside_at:
            return runs
        trials = self.results.trials.select("trial", "started_at", group=_GROUP_OF_A_TRIAL)
        groups = set(trials["group"])
        # A trial's number may have been given out again, so its start must match too.
        starts = {(str(row["trial"]), start_time(row)) for row in trials.iter_rows(named=True)}
        kept = []
        for run in runs:
            has_rows = run.tags.get(_GROUP_TAG) in groups or (run.tags.get(_TRIAL_TAG), run.started) in starts
            if has_rows or run.started > record.set_aside_at:  # a later run may be from another copy of the folder
                kept.append(run)
            elif not run.deleted:
                self.client.delete_tag(run.id, SWEEP_TAG)  # or it would later pass for one that the user deleted
                self.client.delete_run(run.id)
        return kept

    def _note_stored(self, run: StoredRun) -> None:
        if _GROUP_TAG in run.tags:
            self._group_runs[run.tags[_GROUP_TAG]] = run.id
            if run.deleted:
                self._deleted_groups.add(run.tags[_GROUP_TAG])
        elif run.deleted or (_PARENT_TAG in run.tags and not run.unfinished):
            self._mirrored_trials.add(int(run.tags[_TRIAL_TAG]))
        else:
            self._unfinished_runs[int(run.tags[_TRIAL_TAG])] = run.id

    def _remember_ranked(self, trials: pl.DataFrame, blocks: pl.DataFrame, taps: pl.DataFrame) -> None:
        """Keep these rows, because a configuration's means need its earlier seeds."""
        if not self._ranked_trials.is_empty():
            trials = trials.join(self._ranked_trials, "trial", "anti", maintain_order="left")  # a merge repeats them
        if trials.is_empty():
            return
        blocks = blocks.join(trials.select("trial", "config"), "trial")
        taps = taps.join(trials.select("trial", "config"), "trial")
        self._ranked_trials = pl.concat([self._ranked_trials, trials], how="diagonal_relaxed")
        self._ranked_blocks = pl.concat([self._ranked_blocks, blocks], how="diagonal_relaxed")
        self._ranked_taps = pl.concat([self._ranked_taps, taps], how="diagonal_relaxed")

    def _log_groups(self, trials: pl.DataFrame) -> None:
        contents: dict[str, RunContent] = {}
        first_trials: dict[str, Row] = {}  # by `config`
        for row in trials.unique("group", keep="first", maintain_order=True).to_dicts():
            group = row["group"]
            if group == row["config"] and group not in self._deleted_groups:
                first_trials[group] = row
            elif group not in self._group_runs:
                contents[group] = stage_run(row, group)
        if first_trials:
            contents |= self._configuration_runs(first_trials)
        runs = [(self._group_runs.get(group), each.with_tags({_GROUP_TAG: group})) for group, each in contents.items()]
        self._group_runs.update(zip(contents, self._sink.write(runs), strict=True))

    def _configuration_runs(self, first_trials: dict[str, Row]) -> dict[str, RunContent]:
        is_wanted = pl.col("config").is_in(list(first_trials))
        blocks = self._ranked_blocks.filter(is_wanted).group_by("config", "source", "target", "extra")
        block_means = blocks.agg(pl.col("rms", "ablation").mean()).rows_by_key("config", named=True)
        taps = self._ranked_taps.filter(is_wanted).group_by("config", "line", "offset")
        tap_means = taps.agg(pl.mean("ablation")).rows_by_key("config", named=True)
        contents = {}
        for row in ranking(self._ranked_trials.filter(is_wanted)).to_dicts():
            config = row["config"]
            name = row["architecture"]
            if len(self.results.manifest["variants"]) > 1:
                name += f" ({row['variant']})"
            means = block_means.get(config, []), tap_means.get(config, [])
            contents[config] = configuration_run(row, first_trials[config], *means, name)
        return contents

    def _log_trials(self, trials: pl.DataFrame, epochs: pl.DataFrame, blocks: pl.DataFrame) -> None:
        epochs_by_trial = _rows_by_trial(epochs, trials)
        blocks_by_trial = _rows_by_trial(blocks, trials)
        runs = []
        for row in trials.to_dicts():
            trial = row["trial"]
            content = trial_run(row, epochs_by_trial.get(trial, []), blocks_by_trial.get(trial, []))
            tags = {_TRIAL_TAG: str(trial), _PARENT_TAG: self._group_runs[row["group"]]}
            runs.append((self._unfinished_runs.get(trial), content.with_tags(tags)))
        self._sink.write(runs)
        self._mirrored_trials.update(trials["trial"])


def _rows_by_trial(details: pl.DataFrame, trials: pl.DataFrame) -> dict[int, list[dict[str, object]]]:
    return details.join(trials, "trial", "semi", maintain_order="left").rows_by_key("trial", named=True)

"""A run for each ranked configuration, with a run for each trial below it. Mirroring twice changes nothing."""

import polars as pl
from mlflow import MlflowClient

from dlstm.analysis.ranking import IS_RANKED, ranking
from dlstm.results.reader import Results, reading
from dlstm.tracking.blank import create_store
from dlstm.tracking.runs import Content, configuration_run, stage_run, trial_run
from dlstm.tracking.sinks import ClientSink, FileSink
from dlstm.tracking.store import local_uri

_TRIAL, _GROUP, _PARENT = "dlstm.trial", "dlstm.group", "mlflow.parentRunId"
_RUNS_AT_ONCE = 2000
_GROUP_OF_A_TRIAL = pl.when(IS_RANKED).then("config").otherwise(pl.concat_str("origin", "variant", separator=": "))


class Mirror:
    def __init__(self, results: Results, uri: str | None) -> None:
        """Without `uri`, into the folder's own store."""
        if uri is None:
            create_store(results.folder)
        self.results, self.client = results, MlflowClient(uri or local_uri(results.folder))
        artifacts, sweep = results.folder.artifacts.resolve().as_uri(), results.manifest["id"]
        has_server = uri is not None and uri.startswith(("http", "databricks"))
        self.experiment = self._open_experiment(results.manifest["name"], None if has_server else artifacts)
        self._sink = (
            ClientSink(self.client, self.experiment, sweep)
            if uri
            else FileSink(results.folder.mlflow_store, self.experiment, sweep, artifacts)
        )
        self._done: set[int] = set()
        self._unfinished: dict[int, str] = {}  # cut short, or not yet below their configuration
        self._parents: dict[str, str] = {}  # by group: a `config`, or a search or a tuning
        self._deleted: set[str] = set()
        for run in self._sink.stored():
            if _GROUP in run.tags:
                self._parents[run.tags[_GROUP]] = run.id
                self._deleted |= {run.id} if run.deleted else set()
            elif run.deleted or (_PARENT in run.tags and not run.unfinished):
                self._done.add(int(run.tags[_TRIAL]))
            else:
                self._unfinished[int(run.tags[_TRIAL])] = run.id
        self._last_batch = -1
        self._ranked, self._blocks = pl.DataFrame(), pl.DataFrame()

    def catch_up(self) -> None:
        if (last_batch := self.results.folder.last_batch()) == self._last_batch:
            return

        def read() -> list[pl.DataFrame]:
            tables = self.results.scan(self._last_batch)
            return pl.collect_all([tables["trials"], tables["epochs"], tables["blocks"].filter("extra")])

        trials, epochs, blocks = reading([self.results], read)
        trials = trials.with_columns(group=_GROUP_OF_A_TRIAL)
        self._remember(trials.filter(IS_RANKED), blocks)
        new = trials.filter(pl.Series([trial not in self._done for trial in trials["trial"]], dtype=pl.Boolean))
        for rows in new.iter_slices(_RUNS_AT_ONCE):
            self._log_groups(rows)  # first, so that a trial's run shows that its group's is up to date
            self._log_trials(
                rows, *(each.join(rows, "trial", "semi", maintain_order="left") for each in (epochs, blocks))
            )
        self._last_batch = last_batch

    def run_of(self, config: str) -> str | None:
        """None if the user has deleted it."""
        return None if (run := self._parents.get(config)) in self._deleted else run

    def _open_experiment(self, name: str, artifacts: str | None) -> str:
        if (experiment := self.client.get_experiment_by_name(name)) is None:
            return self.client.create_experiment(name, artifacts, {"mlflow.experimentKind": "custom_model_development"})
        if experiment.lifecycle_stage == "deleted":  # it keeps its name, and the user wants it gone
            return self._open_experiment(f"{name}+", artifacts)
        return experiment.experiment_id

    def _remember(self, ranked: pl.DataFrame, blocks: pl.DataFrame) -> None:
        """A configuration's means need its earlier seeds. A merged file brings those again."""
        if not self._ranked.is_empty():
            ranked = ranked.filter(~pl.col("trial").is_in(self._ranked["trial"].implode()))
        blocks = blocks.join(ranked.select("trial", "config"), "trial")
        if not ranked.is_empty():
            self._ranked, self._blocks = (
                pl.concat([self._ranked, ranked], how="diagonal"),
                pl.concat([self._blocks, blocks], how="diagonal"),
            )

    def _log_groups(self, trials: pl.DataFrame) -> None:
        firsts = {row["group"]: row for row in trials.unique("group", keep="first", maintain_order=True).to_dicts()}
        stages = (group for group, row in firsts.items() if group != row["config"] and group not in self._parents)
        contents = {group: stage_run(firsts[group], group) for group in stages}
        if configs := [group for group, row in firsts.items() if group == row["config"]]:
            blocks = self._blocks.filter(pl.col("config").is_in(configs)).group_by(
                "config", "source", "target", "extra"
            )
            means = blocks.agg(pl.col("rms", "ablation").mean()).rows_by_key("config", named=True)
            several = len(self.results.manifest["variants"]) > 1
            for row in ranking(self._ranked.filter(pl.col("config").is_in(configs))).to_dicts():
                name, config = row["architecture"] + f" ({row['variant']})" * several, row["config"]
                contents[config] = configuration_run(row, firsts[config], means.get(config, []), name)
        contents = {group: each for group, each in contents.items() if self._parents.get(group) not in self._deleted}
        runs = [(self._parents.get(group), _tagged(each, {_GROUP: group})) for group, each in contents.items()]
        self._parents |= zip(contents, self._sink.write(runs), strict=True)

    def _log_trials(self, trials: pl.DataFrame, *details: pl.DataFrame) -> None:
        epochs, blocks = (frame.rows_by_key("trial", named=True) for frame in details)
        runs = []
        for row in trials.to_dicts():
            content = trial_run(row, epochs.get(number := row["trial"], []), blocks.get(number, []))
            tags = {_TRIAL: str(number), _PARENT: self._parents[row["group"]]}
            runs.append((self._unfinished.get(number), _tagged(content, tags)))
        self._sink.write(runs)
        self._done.update(trials["trial"])


def _tagged(content: Content, tags: dict[str, str]) -> Content:
    return content._replace(tags=content.tags | tags)

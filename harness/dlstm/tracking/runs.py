"""What each MLflow run holds. A configuration's run and its seeds' runs use the same names throughout."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from dlstm.analysis.costs import MEASURED
from dlstm.analysis.ranking import DESCRIPTION

Row = Mapping[str, Any]

SWEEP_TAG = "dlstm.sweep"  # every run that dlstm writes has it, with the manifest's id

_LONGEST_VALUE = 5000  # characters; MLflow's limit is a little more
_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
_COMMON_METRICS = ("valid_score", "test_score", "trivial_score", "train_seconds", *MEASURED)
_TRIAL_METRICS = (*_COMMON_METRICS, "valid_loss", "best_epoch", "epochs")
_INTERVALS = ("valid_low", "valid_high", "test_low", "test_high")
_CONFIGURATION_METRICS = (*_COMMON_METRICS, *_INTERVALS, "test_sd", "seeds", "complete")
_PARAMS = (*(name for name in DESCRIPTION if name not in ("maximize", "trivial_score")), "config", "origin", "seed")
_TAGS = ("status", "error", "backend", "device")
# A curve is named apart from the trial's own score, because MLflow's tables show a metric's last value.
_CURVES = {"train_loss": "train_loss", "valid_loss": "epoch_valid_loss", "valid_score": "epoch_valid_score"}


class MetricPoint(NamedTuple):
    """One value of a metric."""

    name: str
    value: Any
    time: int  # in milliseconds since 1970, as are all times here
    step: int


class RunContent(NamedTuple):
    """What is to be written into a run."""

    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: list[MetricPoint]
    started: int
    ended: int
    status: str

    def with_tags(self, tags: Mapping[str, str]) -> Self:
        """Return this content with further tags."""
        return self._replace(tags={**self.tags, **tags})


class StoredRun(NamedTuple):
    """What the mirror needs to know about a run that a store already has."""

    id: str
    tags: dict[str, str]
    started: int
    unfinished: bool
    deleted: bool


def trial_run(row: Row, epochs: Sequence[Row], blocks: Sequence[Row]) -> RunContent:
    """Return a trial's run, from its rows of `trials`, `epochs` and `blocks`."""
    started = start_time(row)
    ended = started + int(row["train_seconds"] * 1000)
    values = {name: row[name] for name in _TRIAL_METRICS} | _block_metrics(blocks)
    points = [MetricPoint(name, value, ended, 0) for name, value in values.items()]
    epoch_ended = started
    for epoch in epochs:
        epoch_ended += int(epoch["seconds"] * 1000)
        points += [MetricPoint(name, epoch[column], epoch_ended, epoch["epoch"]) for column, name in _CURVES.items()]
    name = f"{row['architecture']} #{row['trial']}"
    tags = _as_text(row, _TAGS)
    return RunContent(name, tags, _params(row), _with_values(points), started, ended, _STATUS[row["status"]])


def configuration_run(row: Row, first_trial: Row, blocks: Sequence[Row], taps: Sequence[Row], name: str) -> RunContent:
    """Return a configuration's run, from its row of the ranking and the means of its blocks and taps.

    The step of its metrics is the number of seeds, so that MLflow shows the mean over the most seeds.
    """
    started = start_time(first_trial)
    ended = started + int(row["train_seconds"] * 1000)
    values = {metric: row[metric] for metric in _CONFIGURATION_METRICS} | _block_metrics(blocks)
    values |= {f"taps/{tap['line']}/{tap['offset']}/ablation": tap["ablation"] for tap in taps}
    points = [MetricPoint(metric, value, started, row["seeds"]) for metric, value in values.items()]
    status = "FINISHED" if row["complete"] else "FAILED"
    return RunContent(name, {}, _params(row), _with_values(points), started, ended, status)


def stage_run(first_trial: Row, name: str) -> RunContent:
    """Return the run above a search's or a tuning's trials. It only keeps them out of the configurations' way."""
    params = {column: first_trial[column] for column in ("task", "variant", "origin")}
    started = start_time(first_trial)
    return RunContent(name, {}, params, [], started, started, "FINISHED")


def start_time(trial: Row) -> int:
    """Return the time at which a trial's run starts."""
    return int(trial["started_at"].timestamp() * 1000)


def _params(row: Row) -> dict[str, str]:
    return _as_text(row, [name for name in row if name in _PARAMS or name.startswith("task_")])


def _as_text(row: Row, columns: Iterable[str]) -> dict[str, str]:
    return {name: str(row[name])[:_LONGEST_VALUE] for name in columns if row[name] is not None}


def _with_values(points: Iterable[MetricPoint]) -> list[MetricPoint]:
    return [point for point in points if point.value is not None]


def _block_metrics(blocks: Sequence[Row]) -> dict[str, Any]:
    return {
        f"blocks/{block['source']}_to_{block['target']}/{name}": block[name]
        for block in blocks
        if block["extra"]
        for name in ("rms", "ablation")
    }

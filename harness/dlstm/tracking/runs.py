"""What each MLflow run holds. A configuration's run and its seeds' runs use the same names throughout."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dlstm.analysis.costs import MEASURED
from dlstm.analysis.ranking import DESCRIPTION

Row = Mapping[str, Any]
Point = tuple[str, Any, int, int]  # a metric's name, value, time and step

_LONGEST = 5000  # characters; MLflow's limit for a value is a little more
_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
_SCORES = ("valid_score", "test_score", "trivial_score", "train_seconds", *MEASURED)
_OF_A_TRIAL = ("valid_loss", "best_epoch", "epochs")
_OF_A_CONFIGURATION = ("valid_low", "valid_high", "test_low", "test_high", "test_sd", "seeds", "complete")
_PARAMS = (*(name for name in DESCRIPTION if name not in ("maximize", "trivial_score")), "config", "origin", "seed")
# A curve is named apart from the trial's own score, because MLflow's tables show a metric's last value.
_CURVES = {"train_loss": "train_loss", "valid_loss": "epoch_valid_loss", "valid_score": "epoch_valid_score"}


class Content(NamedTuple):
    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: list[Point]
    started: int  # in milliseconds
    ended: int
    status: str


def trial_run(row: Row, epochs: Sequence[Row], blocks: Sequence[Row]) -> Content:
    now = started = _milliseconds(row)
    ended = started + int(row["train_seconds"] * 1000)
    points = [(name, row[name], ended, 0) for name in _SCORES + _OF_A_TRIAL]
    points += [(name, value, ended, 0) for name, value in _block_metrics(blocks)]
    for epoch in epochs:
        now += int(epoch["seconds"] * 1000)
        points += [(name, epoch[column], now, epoch["epoch"]) for column, name in _CURVES.items()]
    tags = {name: row[name][:_LONGEST] for name in ("status", "error", "backend", "device") if row[name] is not None}
    name = f"{row['architecture']} #{row['trial']}"
    return Content(name, tags, _params(row), _metrics(points), started, ended, _STATUS[row["status"]])


def configuration_run(row: Row, first: Row, blocks: Sequence[Row], name: str) -> Content:
    """From a row of the ranking. Its step is the number of seeds, so that the mean over the most of them shows."""
    values = [*((name, row[name]) for name in _SCORES + _OF_A_CONFIGURATION), *_block_metrics(blocks)]
    started = _milliseconds(first)
    metrics = _metrics((name, value, started, row["seeds"]) for name, value in values)
    ended = started + int(row["train_seconds"] * 1000)
    return Content(name, {}, _params(row), metrics, started, ended, "FINISHED" if row["complete"] else "FAILED")


def stage_run(first: Row, name: str) -> Content:
    """It only holds a search's or a tuning's trials, out of the way of the architectures."""
    params = {each: first[each] for each in ("task", "variant", "origin")}
    return Content(name, {}, params, [], _milliseconds(first), _milliseconds(first), "FINISHED")


def _milliseconds(row: Row) -> int:
    return int(row["started_at"].timestamp() * 1000)


def _params(row: Row) -> dict[str, str]:
    ours = (name for name in row if name in _PARAMS or name.startswith("task_"))
    return {name: str(row[name])[:_LONGEST] for name in ours if row[name] is not None}


def _metrics(points: Iterable[Point]) -> list[Point]:
    return [point for point in points if point[1] is not None]


def _block_metrics(blocks: Sequence[Row]) -> list[tuple[str, Any]]:
    extra = (block for block in blocks if block["extra"])
    return [(f"blocks/{b['source']}_to_{b['target']}/{name}", b[name]) for b in extra for name in ("rms", "ablation")]

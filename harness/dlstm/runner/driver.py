"""The driver's loop: it hands trials to a pool of workers, answers their epochs, and records their results."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import count
from typing import Protocol

import polars as pl

from dlstm.results.reader import Results
from dlstm.results.writer import Row, Writer
from dlstm.runner.failures import FailureGuard, FinishedTrial
from dlstm.runner.plan import Plan
from dlstm.runner.progress import Progress
from dlstm.runner.rows import detail_rows, trial_row
from dlstm.runner.scheduler import TrialScheduler
from dlstm.spec.records import Checkpoint, Decision, Epoch, Origin, TrialResult, TrialSpec, TrialUpdate


class TrialPool(Protocol):
    """What the driver needs of its workers. `dlstm.cluster.pool.Pool` provides it with Ray.

    The driver calls `fill`, `dispatch` and `updates` in rotation. While it reads the updates, it calls `decide` after
    each epoch, and `fill` after each result.
    """

    @property
    def workers(self) -> int:
        """How many workers are ready."""

    @property
    def capacity(self) -> int:
        """How many trials can run at once."""

    def fill(self, next_trial: Callable[[], TrialSpec | None], remaining: int) -> None:
        """Take trials from `next_trial` while there is room for them, or until it returns None.

        `remaining` is the most trials that are still to end, those already taken included.
        """

    def decide(self, spec: TrialSpec, decision: Decision) -> None:
        """Take the answer to the epoch that this trial has just reported."""

    def dispatch(self) -> None:
        """Send the workers the trials and the decisions that were taken since the last call."""

    def updates(self) -> Iterator[tuple[TrialSpec, TrialUpdate]]:
        """What the trials have reported, after a short wait if need be. Every trial ends with one `TrialResult`."""


class Driver:
    """Trains what a plan's results folder still lacks. It is the folder's only writer."""

    def __init__(self, plan: Plan, writer: Writer, progress: Progress) -> None:
        self._writer = writer
        self._progress = progress
        results = Results(writer.folder.path)
        trials = results.trials
        self._trial_numbers = count(max(trials["trial"], default=0) + 1)
        self._failures = FailureGuard(trials.rows_by_key("variant", named=True, include_key=True))

        curves = _search_curves(trials, results.epochs)
        self._schedulers: dict[str, TrialScheduler] = {}
        finished_rows: list[Row] = []
        for variant in plan.variants:
            rows = self._failures.final_rows(variant.label)
            self._schedulers[variant.label] = TrialScheduler(variant, plan.sweep.seeds, rows, curves)
            finished_rows += rows
        progress.resume(finished_rows, self.remaining())

    def remaining(self) -> Counter[Origin]:
        """The most trials that are still to end, by origin."""
        remaining: Counter[Origin] = Counter()
        for label, scheduler in self._schedulers.items():
            remaining += scheduler.running if self._failures.has_stopped(label) else scheduler.remaining()
        return remaining

    def run(self, pool: TrialPool) -> None:
        """Train the remaining trials. Whatever ends the loop, the trials that have finished are committed.

        Raises a `DlstmError` if trials kept failing, as `FailureGuard` describes.
        """
        try:
            remaining = self.remaining().total()
            while remaining > 0:
                self._fill(pool, remaining)
                pool.dispatch()
                self._writer.commit(when_due=True)  # after the dispatch, so that no worker waits for the disk
                for spec, update in pool.updates():
                    self._on_update(spec, update, pool)
                remaining = self.remaining().total()
            self._write(self._failures.finish(self._progress.say))
        finally:
            self._writer.commit()
        self._writer.checkpoints.clear()

    def _fill(self, pool: TrialPool, remaining: int) -> None:
        pool.fill(lambda: self._next_trial(pool.workers), remaining)

    def _next_trial(self, workers: int) -> TrialSpec | None:
        for label, scheduler in self._schedulers.items():
            if self._failures.has_stopped(label):
                continue
            scheduled = scheduler.next_trial(workers)
            if scheduled is not None:
                spec = TrialSpec(next(self._trial_numbers), label, scheduled.config, scheduled.seed, scheduled.origin)
                self._progress.trial_started(spec)
                return spec._replace(checkpoint=self._writer.checkpoints.load(self._checkpoint_name(spec)))
        return None

    def _on_update(self, spec: TrialSpec, update: TrialUpdate, pool: TrialPool) -> None:
        match update:
            case Epoch():
                pool.decide(spec, self._schedulers[spec.variant].decide(spec, update))
                self._progress.epoch_ended(spec, update)
            case Checkpoint():
                self._writer.checkpoints.save(self._checkpoint_name(spec), update)
            case TrialResult():
                self._on_result(spec, update, pool)

    def _on_result(self, spec: TrialSpec, result: TrialResult, pool: TrialPool) -> None:
        scheduler = self._schedulers[spec.variant]
        started_at = time.time() - result.seconds  # by the driver's clock, since a worker's may be wrong
        search_point = scheduler.finish(spec, result, started_at)
        row = trial_row(scheduler.variant, spec, result, datetime.fromtimestamp(started_at, UTC), search_point)
        self._write(self._failures.admit(FinishedTrial(spec, result, row)))
        remaining = self.remaining()
        self._progress.trial_ended(row, remaining, pool.capacity)
        # Fill at once, so that what the search knows when it proposes does not depend on how updates are bundled.
        self._fill(pool, remaining.total())

    def _write(self, trials: list[FinishedTrial]) -> None:
        for spec, result, row in trials:
            self._writer.add(row, detail_rows(spec, result), result.weights)
            self._writer.checkpoints.retire(self._checkpoint_name(spec))

    def _checkpoint_name(self, spec: TrialSpec) -> str:
        """A name that lasts from one command to the next. The trial's number does not: it is given out anew."""
        config_id = self._schedulers[spec.variant].variant.config_id(spec.config)
        return f"{config_id}-{spec.seed}-{spec.origin}"


def _search_curves(trials: pl.DataFrame, epochs: pl.DataFrame) -> dict[int, dict[int, float]]:
    """The validation scores of the recorded search trials, by trial and then by epoch."""
    searched = epochs.join(trials.filter(pl.col("origin") == "search"), on="trial", how="semi")
    points = searched.select("trial", "epoch", "valid_score").drop_nulls().rows_by_key("trial")
    return {trial: dict(curve) for trial, curve in points.items()}

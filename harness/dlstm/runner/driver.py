"""The loop that hands out trials and records them. It is the only writer."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import TYPE_CHECKING

import polars as pl

from dlstm.results.reader import Results
from dlstm.results.writer import Writer
from dlstm.runner.failures import Ended, Failures
from dlstm.runner.plan import Plan
from dlstm.runner.progress import Progress
from dlstm.runner.rows import detail_rows, trial_row
from dlstm.runner.scheduler import TrialScheduler
from dlstm.spec.records import Checkpoint, Origin, TrialResult, TrialSpec, TrialUpdate

if TYPE_CHECKING:
    from dlstm.cluster.pool import Pool


class Driver:
    def __init__(self, plan: Plan, writer: Writer, progress: Progress) -> None:
        self._writer, self._progress = writer, progress
        results = Results(writer.folder.path)
        trials = results.trials
        writer.drop_weights_except(set(trials["trial"]))
        self._numbers = count(max(trials["trial"], default=0) + 1)
        self._failures = Failures(trials["error"])

        rows = trials.rows_by_key("variant", named=True, include_key=True)
        searched = results.epochs.join(trials.filter(pl.col("origin") == "search"), on="trial", how="semi")
        points = searched.select("trial", "epoch", "valid_score").drop_nulls().rows_by_key("trial")
        curves = {trial: dict(curve) for trial, curve in points.items()}
        self._schedulers = {
            v.label: TrialScheduler(v, plan.sweep.seeds, rows.get(v.label, []), curves) for v in plan.variants
        }
        progress.resume(trials.iter_rows(named=True), self.remaining())

    def remaining(self) -> Counter[Origin]:
        return sum((Counter(scheduler.remaining()) for scheduler in self._schedulers.values()), Counter())

    def run(self, pool: "Pool") -> None:
        try:
            while remaining := self.remaining().total():
                self._fill(pool, remaining)
                if pool.workers and not pool.trials:
                    self._failures.raise_if_hopeless()
                pool.dispatch()
                self._writer.commit(when_due=True)  # after the dispatch, so that no worker waits for the disk
                for job, news in pool.news():
                    self._take(job, news, pool)
            self._write(self._failures.release())
        finally:
            self._writer.commit()
        self._writer.checkpoints.clear()

    def _take(self, job: TrialSpec, news: TrialUpdate, pool: "Pool") -> None:
        scheduler = self._schedulers[job.variant]
        if isinstance(news, TrialResult):
            started_at = datetime.now(UTC) - timedelta(seconds=news.seconds)  # a worker's clock may be wrong
            row = trial_row(scheduler.variant, job, news, started_at, scheduler.finish(job, news))
            self._write(self._failures.to_record(Ended(job, news, row)))
            self._progress.trial_ended(row, remaining := self.remaining(), pool.places)
            # At once, so that what the search knows when it proposes does not depend on how news is bundled.
            self._fill(pool, remaining.total())
        elif isinstance(news, Checkpoint):
            self._writer.checkpoints.save(self._checkpoint_name(job), news)
        elif scheduler.should_prune(job, news):
            pool.prune(job)
        else:
            self._progress.epoch_ended(job, news)

    def _fill(self, pool: "Pool", remaining: int) -> None:
        pool.fill(lambda: self._next_job(pool.workers), remaining)

    def _next_job(self, workers: int) -> TrialSpec | None:
        for label, scheduler in self._schedulers.items():
            if not self._failures.is_hopeless(label) and (entry := scheduler.next_entry(workers)):
                job = TrialSpec(next(self._numbers), label, *entry)
                self._progress.trial_started(job)
                return job._replace(checkpoint=self._writer.checkpoints.load(self._checkpoint_name(job)))
        return None

    def _write(self, trials: list[Ended]) -> None:
        for job, outcome, row in trials:
            self._writer.add(row, detail_rows(job, outcome), outcome.weights)
            self._writer.checkpoints.retire(self._checkpoint_name(job))

    def _checkpoint_name(self, job: TrialSpec) -> str:
        """Not from the trial's number, which a resumed sweep gives out anew."""
        return f"{self._schedulers[job.variant].variant.config_id(job.config)}-{job.seed}-{job.origin}"

"""The loop that hands out trials and records them. It is the only writer."""

from collections import Counter
from datetime import UTC, datetime
from itertools import count
from typing import TYPE_CHECKING

import polars as pl

from dlstm.results.reader import Results
from dlstm.results.writer import Writer
from dlstm.search.agenda import Agenda
from dlstm.search.plan import Plan
from dlstm.search.progress import Progress
from dlstm.search.rows import detail_rows, trial_row
from dlstm.training.records import Job, Origin, Outcome

if TYPE_CHECKING:
    from dlstm.search.pool import Pool

_WAKE_SECONDS = 0.25


class Driver:
    def __init__(self, plan: Plan, writer: Writer, progress: Progress) -> None:
        self._writer, self._progress = writer, progress
        results = Results(writer.folder.path)
        trials = results.trials
        writer.drop_weights_except(set(trials["trial"]))
        self._numbers = count(max(trials["trial"], default=0) + 1)
        self._started: dict[int, datetime] = {}

        rows = trials.rows_by_key("variant", named=True, include_key=True)
        searched = results.epochs.join(trials.filter(pl.col("origin") == "search"), on="trial", how="semi")
        points = searched.select("trial", "epoch", "valid_score").drop_nulls().rows_by_key("trial")
        curves = {trial: dict(curve) for trial, curve in points.items()}
        self._agendas = {v.label: Agenda(v, plan.sweep.seeds, rows.get(v.label, []), curves) for v in plan.variants}
        progress.resume(trials.iter_rows(named=True), self.remaining())

    def remaining(self) -> Counter[Origin]:
        return sum((Counter(agenda.remaining()) for agenda in self._agendas.values()), Counter())

    def run(self, pool: "Pool") -> None:
        try:
            while self.remaining():
                while pool.has_room() and (job := self._next_job(pool.workers)):
                    pool.start(job)
                pool.dispatch()
                self._writer.commit(when_due=True)  # after the dispatch, so that no worker waits for the disk
                for job, news in pool.news(_WAKE_SECONDS):
                    if isinstance(news, Outcome):
                        self._record(job, news, pool.places)
                    elif self._agendas[job.variant].should_prune(job, news):
                        pool.prune(job)
                    else:
                        self._progress.epoch_ended(job, news)
        finally:
            self._writer.commit()

    def _next_job(self, workers: int) -> Job | None:
        for label, agenda in self._agendas.items():
            if entry := agenda.next_entry(workers):
                job = Job(next(self._numbers), label, *entry)
                self._started[job.trial] = datetime.now(UTC)
                self._progress.trial_started(job)
                return job
        return None

    def _record(self, job: Job, outcome: Outcome, places: int) -> None:
        agenda = self._agendas[job.variant]
        row = trial_row(agenda.variant, job, outcome, self._started.pop(job.trial), agenda.finish(job, outcome))
        self._writer.add(row, detail_rows(job, outcome), outcome.weights)
        self._progress.trial_ended(row, self.remaining(), places)

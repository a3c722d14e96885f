"""Trials on warm actors, each with one call in flight: start these, stop those, and say what has happened."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError

from dlstm.cluster.registry import WorkerHandle, WorkerRegistry
from dlstm.cluster.resources import Needs, Resources
from dlstm.cluster.retries import ATTEMPTS, Retries
from dlstm.spec.records import Checkpoint, TrialResult, TrialSpec, TrialUpdate
from dlstm.tasks.base import Task
from dlstm.tasks.data import Data
from dlstm.tasks.own import user_modules

_WAKE_SECONDS = 0.25
_SHORT_SECONDS = 2  # after a longer trial, waiting for the driver's answer costs nothing


class Pool:
    def __init__(
        self, tasks: Mapping[str, tuple[Task, Data]], resources: Resources, needs: Needs, say: Callable[[str], None]
    ) -> None:
        self._registry = WorkerRegistry(resources, needs, say)
        for module in user_modules.values():
            cloudpickle.register_pickle_by_value(module)
        self._problems = {label: ray.put(task) for label, task in tasks.items()}
        self._hang_seconds, self._say, self._said = resources.hang_seconds, say, set[str]()
        self._calls: dict[Any, WorkerHandle] = {}  # oldest first
        self._seats: dict[int, WorkerHandle] = {}  # by trial
        self._retries = Retries()

    def close(self) -> None:
        self._registry.close()

    @property
    def workers(self) -> int:
        return len(self._registry.ready)

    @property
    def places(self) -> int:
        """How many trials can run at once."""
        return sum(seat.at_once for seat in self._registry.ready)

    @property
    def trials(self) -> int:
        """Those that have been started and have not ended."""
        return len(self._seats) + len(self._retries)

    def await_worker(self, trials: int) -> None:
        while not self.workers:
            self._registry.recruit(trials)
            list(self.news())

    def fill(self, next_job: Callable[[], TrialSpec | None], remaining: int) -> None:
        """Give out trials while there is room. `remaining` counts those already given out."""
        self._registry.recruit(remaining)
        seats = [seat for seat in self._registry.ready if len(seat.jobs) < max(seat.at_once, 2)]
        seats = [seat for seat in seats if not any(map(self._retries.is_suspect, seat.jobs))]
        for seat in [seat for seat in seats if not seat.jobs]:
            if job := self._retries.next_suspect():
                self._assign(job, seat)
                seats.remove(seat)
        while open_seats := [seat for seat in seats if len(seat.jobs) < seat.at_once]:
            if not (job := self._retries.next_bystander() or next_job()):
                return
            self._assign(job, min(open_seats, key=lambda seat: (-seat.at_once, len(seat.jobs))))
        for seat in seats:
            if self._may_queue(seat, remaining) and (job := next_job()):
                self._assign(job, seat)

    def prune(self, job: TrialSpec) -> None:
        self._seats[job.trial].stop.append(job.trial)

    def dispatch(self) -> None:
        """Call every actor that has a trial and has answered."""
        for seat in self._registry.ready:
            if seat.jobs and seat.called_at is None:
                problems = {label: self._problems[label] for label in {job.variant for job in seat.start} - seat.known}
                self._calls[seat.actor.exchange.remote(problems, seat.start, seat.stop)] = seat
                seat.known.update(problems)
                seat.start, seat.stop, seat.called_at = [], [], time.monotonic()

    def news(self) -> Iterator[tuple[TrialSpec, TrialUpdate]]:
        """What the actors have to report, waiting a moment for the first."""
        calls = [*self._calls, *self._registry.starting]
        if not calls:
            time.sleep(_WAKE_SECONDS)
            return
        answered = ray.wait(calls, timeout=_WAKE_SECONDS)[0]
        if answered and len(calls) > 2:
            answered = ray.wait(calls, num_returns=len(calls), timeout=0)[0]
        for call in answered:
            if call in self._calls:
                yield from self._read(call)
            elif notice := self._registry.welcome(call):
                self._say_once(notice)
        for call, seat in list(self._calls.items())[:1]:
            if time.monotonic() > (seat.called_at or 0) + self._hang_seconds and not ray.wait([call], timeout=0)[0]:
                cause = f"it hung for {self._hang_seconds:g} s. If its steps are that slow, raise hang_seconds."
                yield from self._lose(self._calls.pop(call), cause)

    def _may_queue(self, seat: WorkerHandle, remaining: int) -> bool:
        """A next trial at hand spares a worker the wait, but must not be kept from another that will run dry."""
        if not len(seat.jobs) == seat.at_once == 1 or self._retries:
            return False
        # A lone worker's queue does not depend on the clock, so that its search repeats.
        return len(self._registry) == 1 or (
            seat.last_trial_seconds < _SHORT_SECONDS and remaining - self.trials > len(self._registry)
        )

    def _assign(self, job: TrialSpec, seat: WorkerHandle) -> None:
        self._seats[job.trial], seat.jobs[job.trial] = seat, job
        seat.start.append(job)

    def _read(self, call: Any) -> Iterator[tuple[TrialSpec, TrialUpdate]]:
        seat = self._calls.pop(call)
        try:
            events, notices = ray.get(call)
        except RayError as error:
            yield from self._lose(seat, _cause(error))
            return
        for notice in notices:
            self._say_once(notice)
        for trial, news in events:
            job = seat.jobs[trial]
            if isinstance(news, TrialResult):
                del seat.jobs[trial], self._seats[trial]
                self._retries.clear(trial)
                seat.last_trial_seconds = news.seconds
            elif isinstance(news, Checkpoint):
                seat.jobs[trial] = job._replace(checkpoint=news)
                self._retries.clear(trial)  # it gets on, so a long trial can outlast any number of preemptions
            yield job, news
        seat.called_at = None

    def _lose(self, seat: WorkerHandle, cause: str) -> Iterator[tuple[TrialSpec, TrialResult]]:
        self._registry.dismiss(seat)
        self._say(f"A worker was lost, with trial {', '.join(map(str, seat.jobs))}: {cause}")
        for trial, job in seat.jobs.items():
            del self._seats[trial]
            if not self._retries.add(job, alone=len(seat.jobs) == 1, interleaved=seat.at_once > 1):
                yield job, TrialResult("failed", f"Its worker died {ATTEMPTS} times: {cause}")

    def _say_once(self, notice: str) -> None:
        if notice not in self._said:
            self._said.add(notice)
            self._say(notice)


def _cause(error: RayError) -> str:
    if cause := getattr(error, "cause", None):
        return str(cause).strip().partition("\n")[0]
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "its node ran out of memory."
    return "its process crashed or was killed, or its node left."

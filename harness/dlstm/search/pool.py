"""Warm Ray actors, each with one call in flight: start these, stop those, and say what has happened."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError

from dlstm.search.plan import Variant
from dlstm.search.resources import Crew
from dlstm.spec.errors import DlstmError
from dlstm.tasks.own import user_modules
from dlstm.training.records import Epoch, Job, Outcome, Report
from dlstm.training.worker import Worker

_ATTEMPTS = 3


class _Actor(Worker):
    def call(self, problems: Mapping[str, Any], start: list[Job], stop: list[int]) -> Report:
        return self.advance({label: ray.get(reference) for label, reference in problems.items()}, start, stop)


@dataclass(eq=False)
class _Seat:
    """One actor, and what the driver has to tell it next."""

    actor: Any
    ready: bool = False
    in_call: bool = False
    known: set[str] = field(default_factory=set)  # task variants
    jobs: dict[int, Job] = field(default_factory=dict)
    start: list[Job] = field(default_factory=list)
    stop: list[int] = field(default_factory=list)


class Pool:
    def __init__(self, variants: list[Variant], crew: Crew, say: Callable[[str], None]) -> None:
        for module in user_modules.values():
            cloudpickle.register_pickle_by_value(module)
        self._problems = {variant.label: ray.put((variant.task, variant.data)) for variant in variants}
        self._actors = ray.remote(num_cpus=crew.threads, num_gpus=int(crew.device == "cuda"))(_Actor)
        self._crew, self._say, self._said = crew, say, set[str]()
        self._seats: list[_Seat] = []
        self._calls: dict[Any, _Seat] = {}
        self._crashes: dict[int, int] = {}  # of each trial that was there when a worker died: those it had alone
        self._retries: list[Job] = []
        for _ in range(crew.workers):
            self._add_seat()

    def close(self) -> None:
        for seat in self._seats:
            ray.kill(seat.actor)

    @property
    def workers(self) -> int:
        return sum(seat.ready for seat in self._seats)

    @property
    def places(self) -> int:
        """How many trials can run at once."""
        return self.workers * self._crew.trials_each

    def has_room(self) -> bool:
        return bool(self._open_seats())

    def start(self, job: Job) -> None:
        seat = min(self._open_seats(), key=lambda seat: len(seat.jobs))
        seat.jobs[job.trial] = job
        seat.start.append(job)

    def prune(self, job: Job) -> None:
        next(seat for seat in self._seats if job.trial in seat.jobs).stop.append(job.trial)

    def dispatch(self) -> None:
        """Set every idle actor that has a trial going again."""
        for seat in self._seats:
            if seat.jobs and not seat.in_call:
                self._call(seat)

    def news(self, timeout: float) -> Iterator[tuple[Job, Epoch | Outcome]]:
        """What the first actor to answer within `timeout` has to report."""
        for call in ray.wait(list(self._calls), timeout=timeout)[0]:
            seat = self._calls.pop(call)
            try:
                events, notices = ray.get(call)
            except RayError as error:
                yield from self._replace(seat, error)
                continue
            seat.ready, seat.in_call = True, False
            for notice in set(notices) - self._said:
                self._said.add(notice)
                self._say(notice)
            for trial, news in events:
                yield (seat.jobs.pop(trial) if isinstance(news, Outcome) else seat.jobs[trial]), news
        while self._retries and any(not seat.jobs for seat in self._open_seats()):
            self.start(self._retries.pop(0))

    def _open_seats(self) -> list[_Seat]:
        """A trial that was there when a worker died has its next worker to itself."""
        return [
            seat
            for seat in self._seats
            if seat.ready and len(seat.jobs) < self._crew.trials_each and self._crashes.keys().isdisjoint(seat.jobs)
        ]

    def _add_seat(self) -> None:
        self._seats.append(seat := _Seat(self._actors.remote(self._crew.device)))
        self._call(seat)  # answered once the actor is warm

    def _call(self, seat: _Seat) -> None:
        problems = {job.variant: self._problems[job.variant] for job in seat.start if job.variant not in seat.known}
        self._calls[seat.actor.call.remote(problems, seat.start, seat.stop)] = seat
        seat.known.update(problems)
        seat.start, seat.stop, seat.in_call = [], [], True

    def _replace(self, seat: _Seat, error: RayError) -> Iterator[tuple[Job, Outcome]]:
        """A worker died. Its trials run again one by one, so that only one that keeps killing workers fails."""
        if not seat.ready:
            raise DlstmError(f"A worker could not start: {error}")
        ray.kill(seat.actor)
        self._seats.remove(seat)
        self._add_seat()
        for job in seat.jobs.values():
            self._crashes[job.trial] = self._crashes.get(job.trial, 0) + (len(seat.jobs) == 1)
            if self._crashes[job.trial] < _ATTEMPTS:
                self._retries.append(job)
            else:
                cause = str(getattr(error, "cause", None) or error).strip().splitlines()[0]
                yield job, Outcome("failed", f"Its worker died {_ATTEMPTS} times: {cause}")

"""Runs the trials that a driver sends, interleaved. It is the same code on a CPU and a GPU."""

import os
import time
import traceback
import warnings
from collections import deque
from collections.abc import Iterable, Mapping

import torch

from dlstm.models.build import build
from dlstm.models.trust import FallbackWarning
from dlstm.spec.architecture import Architecture
from dlstm.spec.memory import machine_memory
from dlstm.tasks.base import Task
from dlstm.tasks.data import Data
from dlstm.training.footprint import trial_bytes
from dlstm.training.lanes import is_out_of_memory
from dlstm.training.records import Epoch, Event, Job, Outcome, Report
from dlstm.training.trial import Problem, Trial

_REPORT_SECONDS = 0.25
_GATHER_SECONDS = 0.02  # how long urgent news waits for that of neighbours
_USABLE_MEMORY = 0.8


class Worker:
    def __init__(self, device: str = "cpu") -> None:
        self._notices: list[str] = []
        # Read when CUDA starts. With its default of 8, further streams queue behind each other.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
        if device == "cuda" and not torch.cuda.is_available():
            device = "cpu"
            self._notices.append("A worker was given a GPU that its torch cannot use. It trains on the CPU.")
        self._device = device
        self._memory = _USABLE_MEMORY * (torch.cuda.mem_get_info()[0] if device == "cuda" else machine_memory())
        self._problems: dict[str, Problem] = {}
        self._waiting: deque[Job] = deque()
        self._running: dict[int, Trial] = {}
        self._bytes: dict[int, int] = {}
        self._most_neighbours: dict[int, int] = {}  # of trials that have run out of memory
        if device == "cpu":
            # Fading gradients end as denormal numbers, which are many times slower on some processors.
            torch.set_flush_denormal(True)
            # Load or compile the kernel now, so that no trial is charged for it.
            build(Architecture("stacked", width=1), 1)(torch.zeros(1, 1, 1)).sum().backward()

    def advance(self, problems: Mapping[str, tuple[Task, Data]], start: Iterable[Job], stop: Iterable[int]) -> Report:
        """Take in new task variants, start and prune trials, and train until there is something to report."""
        self._problems |= {label: Problem(*problem, self._device) for label, problem in problems.items()}
        for job in start:
            self._waiting.append(job)
            self._bytes[job.trial] = trial_bytes(job.config, self._problems[job.variant].data, self._device)
        for number in stop:
            self._running[number].prune()
        with warnings.catch_warnings(record=True, action="always", category=FallbackWarning) as caught:
            events = self._interleave()
        notices, self._notices = self._notices, []
        return Report(events, notices + [str(each.message) for each in caught if each.category is FallbackWarning])

    def _interleave(self) -> list[Event]:
        events: list[Event] = []
        parked: set[int] = set()  # until the driver has decided whether to prune them
        deadline = time.monotonic() + _REPORT_SECONDS
        while time.monotonic() < deadline:
            while self._waiting and self._has_room_for(self._waiting[0]):
                job = self._waiting.popleft()
                self._running[job.trial] = Trial(job, self._problems[job.variant])
            if not (trials := [trial for number, trial in self._running.items() if number not in parked]):
                break
            for trial in trials:
                if (news := self._take_turn(trial)) is None:
                    continue
                events.append(Event(trial.job.trial, news))
                if isinstance(news, Outcome) or trial.job.origin == "search":
                    parked.add(trial.job.trial)
                    deadline = min(deadline, time.monotonic() + _GATHER_SECONDS)
        return events

    def _has_room_for(self, job: Job) -> bool:
        together = [*self._running, job.trial]
        neighbours = len(self._running)
        fits = sum(self._bytes[number] for number in together) <= self._memory
        return not neighbours or (
            fits and all(neighbours <= self._most_neighbours.get(n, neighbours) for n in together)
        )

    def _take_turn(self, trial: Trial) -> Epoch | Outcome | None:
        number, neighbours = trial.job.trial, len(self._running) - 1
        try:
            news = trial.advance()
            if not isinstance(news, Outcome):
                return news
        except Exception as error:
            news = None if neighbours and is_out_of_memory(error) else trial.ended("failed", _describe(error))
        self._running.pop(number).close()
        if news is None:
            self._most_neighbours[number] = neighbours // 2
            self._waiting.appendleft(trial.job)
        else:
            del self._bytes[number]
        return news


def _describe(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {place.name}, line {place.lineno})"

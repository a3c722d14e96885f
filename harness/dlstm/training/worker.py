"""Runs the trials that a driver sends, interleaved. It is the same code on a CPU and a GPU."""

import math
import os
import time
import traceback
import warnings
from collections import deque
from collections.abc import Iterable, Mapping

import torch

from dlstm.models.build import build
from dlstm.models.kernel_check import FallbackWarning
from dlstm.spec.architecture import Architecture
from dlstm.spec.records import Event, TrialResult, TrialSpec, TrialUpdate, WorkerReport
from dlstm.support.memory import machine_memory
from dlstm.tasks.base import Task
from dlstm.tasks.data import Data
from dlstm.training.device_data import DeviceData
from dlstm.training.memory_estimate import trial_bytes
from dlstm.training.streams import is_out_of_memory
from dlstm.training.trial import Trial

_USABLE_MEMORY = 0.8


class Worker:
    def __init__(self, device: str = "cpu", at_once: float = math.inf, checkpoint_seconds: float = math.inf) -> None:
        # Read when CUDA starts. With its default of 8, further streams queue behind each other.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
        self._device, self._at_once, self._checkpoint_seconds = device, at_once, checkpoint_seconds
        self._memory = _USABLE_MEMORY * (torch.cuda.mem_get_info()[0] if device == "cuda" else machine_memory())
        self._problems: dict[str, DeviceData] = {}
        self._waiting: deque[TrialSpec] = deque()
        self._running: dict[int, Trial] = {}
        self._bytes: dict[int, int] = {}
        self._most_neighbours: dict[int, int] = {}  # of trials that have run out of memory
        if device == "cpu":
            # Fading gradients end as denormal numbers, which are many times slower on some processors.
            torch.set_flush_denormal(True)
            # Load or compile the kernel now, so that no trial is charged for it.
            build(Architecture("stacked", width=1), 1)(torch.zeros(1, 1, 1)).sum().backward()

    def advance(
        self,
        problems: Mapping[str, tuple[Task, Data]],
        start: Iterable[TrialSpec],
        stop: Iterable[int],
        judged: Iterable[int] | None = None,
        seconds: float = 0.25,
    ) -> WorkerReport:
        """Take in new task variants, start and prune trials, and train for `seconds` or until there is news.

        `judged` are the trials whose last epoch the driver has seen: by default, all. Each takes at least one turn.
        """
        self._problems |= {label: DeviceData(*problem, self._device) for label, problem in problems.items()}
        for job in start:
            self._waiting.append(job)
            self._bytes[job.trial] = trial_bytes(job.config, self._problems[job.variant].data, self._device)
        pruned = set(stop)
        for number in self._running.keys() & (self._running if judged is None else judged):
            self._running[number].judge(prune=number in pruned)
        with warnings.catch_warnings(record=True, action="always", category=FallbackWarning) as caught:
            deadline = time.monotonic() + seconds
            while not (events := self._round()) and self.has_work() and time.monotonic() < deadline:
                pass
        return WorkerReport(events, [str(each.message) for each in caught if each.category is FallbackWarning])

    def has_work(self) -> bool:
        """Whether it can do anything before it hears from the driver."""
        return self._can_admit() or not all(trial.is_blocked() for trial in self._running.values())

    def awaits_verdict(self) -> bool:
        return any(trial.awaits_verdict for trial in self._running.values())

    def _round(self) -> list[Event]:
        while self._can_admit():
            job = self._waiting.popleft()
            self._running[job.trial] = Trial(job, self._problems[job.variant], self._checkpoint_seconds)
        turns = [(number, self._take_turn(trial)) for number, trial in list(self._running.items())]
        return [Event(number, news) for number, news in turns if news]

    def _can_admit(self) -> bool:
        return bool(self._waiting) and len(self._running) < self._at_once and self._has_room_for(self._waiting[0])

    def _has_room_for(self, job: TrialSpec) -> bool:
        together = [*self._running, job.trial]
        neighbours = len(self._running)
        fits = sum(self._bytes[number] for number in together) <= self._memory
        return not neighbours or (
            fits and all(neighbours <= self._most_neighbours.get(n, neighbours) for n in together)
        )

    def _take_turn(self, trial: Trial) -> TrialUpdate | None:
        number, neighbours = trial.job.trial, len(self._running) - 1
        try:
            news = trial.advance()
            if not isinstance(news, TrialResult):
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

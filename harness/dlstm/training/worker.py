"""Runs the trials that a driver sends. It knows nothing of Ray."""

import time
import traceback
from collections.abc import Iterable, Mapping

import torch

from dlstm.models.build import build
from dlstm.spec.architecture import Architecture
from dlstm.tasks.base import Task
from dlstm.tasks.data import Data
from dlstm.training.records import Epoch, Event, Job, Outcome
from dlstm.training.trial import Trial

_REPORT_SECONDS = 0.25


class Worker:
    def __init__(self) -> None:
        self._problems: dict[str, tuple[Task, Data]] = {}
        self._trials: dict[int, Trial] = {}
        # Fading gradients end as denormal numbers, which are many times slower on some processors.
        torch.set_flush_denormal(True)
        # Load or compile the kernel now, so that no trial is charged for it.
        build(Architecture("stacked", width=1), 1)(torch.zeros(1, 1, 1)).sum().backward()

    def advance(
        self, problems: Mapping[str, tuple[Task, Data]], start: Iterable[Job], stop: Iterable[int]
    ) -> list[Event]:
        """Take in new task variants, start and prune trials, and train until there is something to report."""
        self._problems |= problems
        events = [self._guarded(trial, prune=True) for trial in stop]
        for job in start:
            try:
                self._trials[job.trial] = Trial(job, *self._problems[job.variant])
            except Exception as error:
                events.append(Event(job.trial, Outcome("failed", _describe(error))))
        deadline = time.monotonic() + _REPORT_SECONDS
        while self._trials and not any(map(self._needs_driver, events)) and time.monotonic() < deadline:
            events += [self._guarded(trial) for trial in list(self._trials)]
        return events

    def _guarded(self, number: int, prune: bool = False) -> Event:
        trial = self._trials[number]
        try:
            news = trial.outcome("pruned") if prune else trial.run_epoch()
        except Exception as error:
            news = trial.outcome("failed", _describe(error))
        if isinstance(news, Outcome):
            del self._trials[number]
        return Event(number, news)

    def _needs_driver(self, event: Event) -> bool:
        """An ended trial frees a place, and a search trial's epoch may get it pruned."""
        return not isinstance(event.news, Epoch) or self._trials[event.trial].job.origin == "search"


def _describe(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {place.name}, line {place.lineno})"

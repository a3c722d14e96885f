"""The worker: it trains the trials that the driver sends. The code is the same on a CPU and a GPU."""

import math
import os
import time
import traceback
import warnings
from collections import deque

import torch

from dlstm.models.build import build
from dlstm.models.kernel_check import FallbackWarning
from dlstm.spec.architecture import Architecture
from dlstm.spec.records import Event, Instructions, TrialResult, TrialSpec, TrialUpdate, WorkerReport
from dlstm.support.memory import machine_memory
from dlstm.training.device_data import DeviceData
from dlstm.training.memory_estimate import trial_bytes
from dlstm.training.streams import is_out_of_memory
from dlstm.training.trial import Trial

_USABLE_MEMORY = 0.8  # as a share of the device's


class Worker:
    """Interleaves trials on one device, giving each a slice in rotation.

    At most `capacity` trials run at once, and only as many as fit in memory. The others wait in the order they came.
    """

    def __init__(self, device: str = "cpu", capacity: float = math.inf, checkpoint_seconds: float = math.inf) -> None:
        # CUDA reads this when it starts. With its default of 8, further streams queue behind each other.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
        self._device = device
        self._capacity = capacity
        self._checkpoint_seconds = checkpoint_seconds
        device_bytes = torch.cuda.mem_get_info()[0] if device == "cuda" else machine_memory()
        self._usable_bytes = _USABLE_MEMORY * device_bytes
        self._variants: dict[str, DeviceData] = {}
        self._waiting: deque[TrialSpec] = deque()
        # These three are keyed by trial number.
        self._running: dict[int, Trial] = {}
        self._estimated_bytes: dict[int, int] = {}
        self._most_neighbours: dict[int, int] = {}  # only of trials that have run out of memory
        if device == "cpu":
            # Fading gradients end as denormal numbers, which are many times slower on some processors.
            torch.set_flush_denormal(True)
            _warm_up_kernel()

    def advance(self, instructions: Instructions, seconds: float = 0.25) -> WorkerReport:
        """Follow the driver's instructions, and then train for `seconds`, or until a trial has an update.

        Every running trial gets at least one slice.
        """
        self._follow(instructions)
        with warnings.catch_warnings(record=True, action="always", category=FallbackWarning) as caught:
            deadline = time.monotonic() + seconds
            events = self._run_round()
            while not events and self.has_work() and time.monotonic() < deadline:
                events = self._run_round()
        notices = [str(warning.message) for warning in caught if warning.category is FallbackWarning]
        return WorkerReport(events, notices)

    def has_work(self) -> bool:
        """Whether it can do anything before it hears from the driver."""
        return self._can_start_next() or not all(trial.is_blocked() for trial in self._running.values())

    def awaits_decision(self) -> bool:
        """Whether any of its trials waits for the driver's decision about an epoch."""
        return any(trial.awaits_decision for trial in self._running.values())

    def _follow(self, instructions: Instructions) -> None:
        for label, (task, data) in instructions.variants.items():
            self._variants[label] = DeviceData(task, data, self._device)
        for spec in instructions.start:
            data = self._variants[spec.variant].data
            self._estimated_bytes[spec.trial] = trial_bytes(spec.config, data, self._device)
            self._waiting.append(spec)
        for number, decision in instructions.decisions.items():
            if number in self._running:  # it may have ended since it reported that epoch
                self._running[number].decide(decision)

    def _run_round(self) -> list[Event]:
        """Start the waiting trials that have room, and give every running trial one slice."""
        while self._can_start_next():
            spec = self._waiting.popleft()
            self._running[spec.trial] = Trial(spec, self._variants[spec.variant], self._checkpoint_seconds)
        events = []
        for number, trial in list(self._running.items()):
            update = self._run_slice(trial)
            if update is not None:
                events.append(Event(number, update))
        return events

    def _can_start_next(self) -> bool:
        if not self._waiting or len(self._running) >= self._capacity:
            return False
        if not self._running:
            return True  # the estimate may be too high, and waiting would free no memory
        together = [*self._running, self._waiting[0].trial]
        if sum(self._estimated_bytes[number] for number in together) > self._usable_bytes:
            return False
        neighbours = len(together) - 1
        return all(neighbours <= self._most_neighbours.get(number, math.inf) for number in together)

    def _run_slice(self, trial: Trial) -> TrialUpdate | None:
        number = trial.spec.trial
        neighbours = len(self._running) - 1
        must_restart = False
        try:
            update = trial.advance()
        except Exception as error:
            must_restart = neighbours > 0 and is_out_of_memory(error)
            update = trial.result("failed", _describe(error))
        if not isinstance(update, TrialResult):
            return update

        self._running.pop(number).close()
        if must_restart:
            self._most_neighbours[number] = neighbours // 2
            self._waiting.appendleft(trial.spec)
            return None
        del self._estimated_bytes[number]
        return update


def _warm_up_kernel() -> None:
    """Load or compile the CPU kernel now, so that the time does not count towards a trial's."""
    network = build(Architecture("stacked", width=1), 1)
    network(torch.zeros(1, 1, 1)).sum().backward()


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"

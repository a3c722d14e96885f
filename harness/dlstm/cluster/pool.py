"""The pool of Ray workers: it places the driver's trials on them, and brings back their updates."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import OutOfMemoryError, RayError

from dlstm.cluster import embedded
from dlstm.cluster.registry import WorkerHandle, WorkerRegistry, living_nodes
from dlstm.cluster.resources import Needs, Resources
from dlstm.cluster.retries import ATTEMPTS, Retries
from dlstm.spec.records import Checkpoint, Decision, Instructions, TrialResult, TrialSpec, TrialUpdate
from dlstm.tasks.base import Task
from dlstm.tasks.data import Data
from dlstm.tasks.own import user_modules

_POLL_SECONDS = 0.25
_SHORT_TRIAL_SECONDS = 2  # beside a longer trial, the wait for the driver's next one is negligible


class Pool:
    """The driver's `TrialPool` on Ray. Each worker has at most one call in flight, and stays warm between trials.

    A worker that dies or hangs is replaced, and its trials run again from their last checkpoints. If Ray itself
    stops, the pool raises a `DlstmError`.

    `variants` has each variant's task and data by its label. `say` prints a line for the user.
    """

    def __init__(
        self, variants: Mapping[str, tuple[Task, Data]], resources: Resources, needs: Needs, say: Callable[[str], None]
    ) -> None:
        self._registry = WorkerRegistry(resources, needs, say)
        for module in user_modules.values():
            cloudpickle.register_pickle_by_value(module)
        self._variant_references = {label: ray.put(variant) for label, variant in variants.items()}
        self._hang_seconds = resources.hang_seconds
        self._say = say
        self._notices_said: set[str] = set()
        self._calls: dict[Any, WorkerHandle] = {}  # those in flight, oldest first
        self._worker_of: dict[int, WorkerHandle] = {}  # by trial number
        self._retries = Retries()

    def close(self) -> None:
        """Stop the workers."""
        self._registry.close()

    @property
    def workers(self) -> int:
        """How many workers are ready."""
        return len(self._registry.ready)

    @property
    def capacity(self) -> int:
        """How many trials can run at once."""
        return sum(worker.capacity for worker in self._registry.ready)

    def await_worker(self, trials: int) -> None:
        """Start workers for this many trials, and return when the first is ready."""
        while self.workers == 0:
            self._registry.scale(trials)
            for call in self._answered_calls():
                self._register(call)

    def fill(self, next_trial: Callable[[], TrialSpec | None], remaining: int) -> None:
        """Place retries and then new trials while there is room. `remaining` counts those already placed."""
        self._registry.scale(remaining)
        for worker in self._registry.ready:
            if not worker.trials:
                spec = self._retries.next_isolated()
                if spec is not None:
                    self._assign(spec, worker)

        candidates = [worker for worker in self._registry.ready if self._may_take_more(worker)]
        while True:
            with_room = [worker for worker in candidates if len(worker.trials) < worker.capacity]
            if not with_room:
                break
            spec = self._retries.next_shared()
            if spec is None:
                spec = next_trial()
            if spec is None:
                return
            # GPUs first, and of those the least busy.
            self._assign(spec, min(with_room, key=lambda worker: (-worker.capacity, len(worker.trials))))

        for worker in candidates:
            if self._should_prefetch(worker, remaining):
                spec = next_trial()
                if spec is not None:
                    self._assign(spec, worker)

    def decide(self, spec: TrialSpec, decision: Decision) -> None:
        """Add the answer to a trial's epoch to its worker's next instructions."""
        self._worker_of[spec.trial].instructions.decisions[spec.trial] = decision

    def dispatch(self) -> None:
        """Send its instructions to every worker that has a trial and no call in flight."""
        for worker in self._registry.ready:
            if worker.trials and worker.called_at is None:
                self._calls[worker.actor.exchange.remote(worker.instructions)] = worker
                worker.instructions = Instructions()
                worker.called_at = time.monotonic()

    def updates(self) -> Iterator[tuple[TrialSpec, TrialUpdate]]:
        """What the workers have to report, after a short wait for the first."""
        for call in self._answered_calls():
            if call in self._calls:
                yield from self._read_report(call)
            else:
                self._register(call)
        yield from self._replace_hung_worker()

    def _may_take_more(self, worker: WorkerHandle) -> bool:
        most_trials = max(worker.capacity, 2)  # a worker that runs one at a time may have the next one queued
        return len(worker.trials) < most_trials and not any(map(self._retries.is_isolated, worker.trials))

    def _should_prefetch(self, worker: WorkerHandle, remaining: int) -> bool:
        """Whether to queue a second trial on a worker that runs one at a time, so that it need not wait for it."""
        if worker.capacity != 1 or len(worker.trials) != 1 or len(self._retries) > 0:
            return False
        if len(self._registry) == 1:
            return True  # whatever the clock says, so that a search with one worker repeats
        # Near the end, a queued trial might be kept from another worker that has run out.
        unassigned = remaining - len(self._worker_of)
        return worker.last_trial_seconds < _SHORT_TRIAL_SECONDS and unassigned > len(self._registry)

    def _assign(self, spec: TrialSpec, worker: WorkerHandle) -> None:
        self._worker_of[spec.trial] = worker
        worker.trials[spec.trial] = spec
        worker.instructions.start.append(spec)
        if spec.variant not in worker.variants:
            worker.variants.add(spec.variant)
            worker.instructions.variants[spec.variant] = self._variant_references[spec.variant]

    def _answered_calls(self) -> list[Any]:
        embedded.raise_if_stopped()
        calls = [*self._calls, *self._registry.starting]
        if not calls:
            time.sleep(_POLL_SECONDS)
            return []
        answered, _ = ray.wait(calls, timeout=_POLL_SECONDS)
        if answered and len(calls) > 2:  # with many workers, take all the answers that have come
            answered, _ = ray.wait(calls, num_returns=len(calls), timeout=0)
        return answered

    def _register(self, call: Any) -> None:
        notice = self._registry.register(call)
        if notice is not None:
            self._say_once(notice)

    def _read_report(self, call: Any) -> Iterator[tuple[TrialSpec, TrialUpdate]]:
        worker = self._calls.pop(call)
        try:
            events, notices = ray.get(call)
        except RayError as error:
            yield from self._handle_loss(worker, _cause_of(error))
            return
        for notice in notices:
            self._say_once(notice)
        for trial, update in events:
            spec = worker.trials[trial]
            if isinstance(update, TrialResult):
                del worker.trials[trial]
                del self._worker_of[trial]
                self._retries.reset(trial)
                worker.last_trial_seconds = update.seconds
            elif isinstance(update, Checkpoint):
                worker.trials[trial] = spec._replace(checkpoint=update)
                self._retries.reset(trial)  # so that a long trial outlasts any number of preemptions
            yield spec, update
        worker.called_at = None

    def _replace_hung_worker(self) -> Iterator[tuple[TrialSpec, TrialResult]]:
        """Give up on the oldest call in flight, if it has taken too long."""
        if not self._calls:
            return
        call, worker = next(iter(self._calls.items()))
        assert worker.called_at is not None
        if time.monotonic() <= worker.called_at + self._hang_seconds:
            return
        answered, _ = ray.wait([call], timeout=0)  # the driver itself may have been held up
        if not answered:
            del self._calls[call]
            remedy = "If its steps are that slow, sweep into a new folder with a higher --hang-seconds."
            yield from self._handle_loss(worker, f"it hung for {self._hang_seconds:g} s. {remedy}")

    def _handle_loss(self, worker: WorkerHandle, cause: str) -> Iterator[tuple[TrialSpec, TrialResult]]:
        """Queue a lost worker's trials again, and yield a failure for each that has no attempt left."""
        living_nodes()  # raises if it is Ray that has stopped, for which no trial may be blamed
        self._registry.remove(worker)
        self._say(f"A worker was lost, with trial {', '.join(map(str, worker.trials))}: {cause}")
        for trial, spec in worker.trials.items():
            del self._worker_of[trial]
            is_queued = self._retries.add(spec, alone=len(worker.trials) == 1, interleaved=worker.capacity > 1)
            if not is_queued:
                yield spec, TrialResult("failed", f"Its worker died {ATTEMPTS} times: {cause}")

    def _say_once(self, notice: str) -> None:
        if notice not in self._notices_said:
            self._notices_said.add(notice)
            self._say(notice)


def _cause_of(error: RayError) -> str:
    """Why a call failed, as the end of a sentence about its worker."""
    raised_in_actor = getattr(error, "cause", None)
    if raised_in_actor is not None:
        return str(raised_in_actor).strip().partition("\n")[0]
    if isinstance(error, OutOfMemoryError):
        return "its node ran out of memory."
    return "its process crashed or was killed, or its node left."

"""Trials whose worker was lost. They run again, and only one that keeps taking workers down fails."""

from collections import deque

from dlstm.spec.records import TrialSpec

ATTEMPTS = 3


class Retries:
    """The trials that wait to run again, in two queues.

    An *isolated* trial gets its next worker to itself, so that another loss can be put down to it. A trial that was
    interleaved with others gets one *shared* retry first, and runs like any other: the first loss of a GPU is most
    likely a preemption, and its trials would take far longer one by one.
    """

    def __init__(self) -> None:
        self._isolated: deque[TrialSpec] = deque()
        self._shared: deque[TrialSpec] = deque()
        self._workers_lost_alone: dict[int, int] = {}  # by trial number, for each trial that must be isolated
        self._had_shared_retry: set[int] = set()

    def __len__(self) -> int:
        return len(self._isolated) + len(self._shared)

    def add(self, spec: TrialSpec, *, alone: bool, interleaved: bool) -> bool:
        """Queue a lost worker's trial, unless it has used up its attempts. Returns whether it was queued.

        `alone` says that the worker held no other trial, and `interleaved` that it could run several at once.
        """
        if interleaved and not alone and spec.trial not in self._had_shared_retry:
            self._had_shared_retry.add(spec.trial)
            self._shared.append(spec)
            return True
        self._workers_lost_alone.setdefault(spec.trial, 0)
        if alone:
            self._workers_lost_alone[spec.trial] += 1
        if self._workers_lost_alone[spec.trial] == ATTEMPTS:
            self.reset(spec.trial)
            return False
        self._isolated.append(spec)
        return True

    def reset(self, trial: int) -> None:
        """Forget the workers that a trial has lost."""
        self._workers_lost_alone.pop(trial, None)
        self._had_shared_retry.discard(trial)

    def is_isolated(self, trial: int) -> bool:
        """Whether a trial must have its worker to itself."""
        return trial in self._workers_lost_alone

    def next_isolated(self) -> TrialSpec | None:
        """The next trial for an empty worker, if any waits."""
        return self._isolated.popleft() if self._isolated else None

    def next_shared(self) -> TrialSpec | None:
        """The next trial that may run beside others, if any waits."""
        return self._shared.popleft() if self._shared else None

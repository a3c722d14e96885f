"""Trials whose worker was lost. They run again, and only one that keeps taking workers down fails."""

from collections import deque

from dlstm.spec.records import TrialSpec

ATTEMPTS = 3


class Retries:
    """A suspect has its next worker to itself. A bystander runs like any other trial."""

    def __init__(self) -> None:
        self._suspects, self._bystanders = deque[TrialSpec](), deque[TrialSpec]()
        self._strikes: dict[int, int] = {}  # of each suspect: the workers that it lost alone
        self._excused: set[int] = set()

    def __len__(self) -> int:
        return len(self._suspects) + len(self._bystanders)

    def add(self, job: TrialSpec, *, alone: bool, interleaved: bool) -> bool:
        """Returns whether it gets another attempt."""
        # Once is most likely a preemption, and a GPU's trials would take far longer one by one.
        if interleaved and not alone and job.trial not in self._excused:
            self._excused.add(job.trial)
            self._bystanders.append(job)
            return True
        self._strikes[job.trial] = self._strikes.get(job.trial, 0) + alone
        if self._strikes[job.trial] == ATTEMPTS:
            self.clear(job.trial)
            return False
        self._suspects.append(job)
        return True

    def clear(self, trial: int) -> None:
        self._strikes.pop(trial, None)
        self._excused.discard(trial)

    def is_suspect(self, trial: int) -> bool:
        return trial in self._strikes

    def next_suspect(self) -> TrialSpec | None:
        return self._suspects.popleft() if self._suspects else None

    def next_bystander(self) -> TrialSpec | None:
        return self._bystanders.popleft() if self._bystanders else None

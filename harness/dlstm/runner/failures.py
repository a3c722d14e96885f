"""Stopping a sweep in which every trial fails."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from dlstm.results.writer import Row
from dlstm.spec.records import TrialResult, TrialSpec
from dlstm.support.errors import DlstmError

_ENOUGH = 5  # for each variant of the task


class Ended(NamedTuple):
    job: TrialSpec
    outcome: TrialResult
    row: Row


class Failures:
    """Failed trials are held back until one does not fail.

    A fault that they all share, such as a library that the workers lack, then leaves no rows. Once it is mended, the
    same folder trains those trials.
    """

    def __init__(self, recorded_errors: Iterable[str | None]) -> None:
        self._accepted = set(recorded_errors)  # an earlier run has shown that these strike some trials only
        self._held: list[Ended] = []
        self._counts: Counter[str] = Counter()
        self._trusting = False

    def to_record(self, ended: Ended) -> list[Ended]:
        """This trial and those held back before it, or none."""
        self._held.append(ended)
        self._trusting |= ended.outcome.status != "failed" or ended.outcome.error in self._accepted
        if self._trusting:
            return self.release()
        self._counts[ended.job.variant] += 1
        return []

    def release(self) -> list[Ended]:
        held, self._held = self._held, []
        self._counts.clear()
        return held

    def is_hopeless(self, variant: str) -> bool:
        return self._counts[variant] >= _ENOUGH

    def raise_if_hopeless(self) -> None:
        """For when nothing is running and nothing else may start."""
        if any(map(self.is_hopeless, self._counts)):
            problem = f"Every trial failed, so the sweep stopped after {len(self._held)}, and recorded none of them."
            raise DlstmError(f"{problem} The first: {self._held[0].outcome.error}")

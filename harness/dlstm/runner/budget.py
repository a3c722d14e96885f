"""How many more trials a search may start, given its `trials` and its `minutes`."""

import math
from collections.abc import Iterable

_PAUSE_SECONDS = 10


class Budget:
    """Time is counted up to the end of the last finished trial, so a resumed search finds what it left."""

    def __init__(self, trials: int, minutes: float | None, earlier: Iterable[tuple[float, float]]) -> None:
        """`earlier` has the start and the seconds of each trial of the commands before this one."""
        self._trials, self._seconds = trials, 60 * (minutes or math.inf)
        self.started = self._finished = 0
        self._spent_before, self._first, self._last = 0.0, math.inf, -math.inf
        for start, seconds in sorted(earlier):
            if start > self._last + _PAUSE_SECONDS:  # the command was stopped, and run again
                self._pause()
            self.started += 1
            self.finish(start, seconds)
        self._pause()

    @property
    def left(self) -> int:
        """Where time is the limit, an estimate from the pace so far. It is 0 only once the time is up."""
        in_time = self._finished * (self._seconds - self._spent) / self._spent if self._spent else math.inf
        return math.ceil(max(min(self._trials - self.started, in_time), 0))

    def finish(self, start: float, seconds: float) -> None:
        self._finished += 1
        self._first, self._last = min(self._first, start), max(self._last, start + seconds)

    def close(self) -> None:
        self._trials = self.started

    @property
    def _spent(self) -> float:
        return self._spent_before + max(self._last - self._first, 0)

    def _pause(self) -> None:
        self._spent_before, self._first, self._last = self._spent, math.inf, -math.inf

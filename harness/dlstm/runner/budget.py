"""How many more trials a search may start, given its `trials` and its `minutes`."""

import math
from collections.abc import Iterable

_RESTART_GAP_SECONDS = 10  # a longer gap between recorded trials means that the command was stopped and run again


class SearchBudget:
    """A search's limits on trials and time, over all the commands that have run it.

    Within one command, time runs from the first trial's start to the last finished trial's end. So trials that run
    side by side share their time, and a resumed search finds the budget that it left.

    `earlier` has the start time and the seconds of each trial of the commands before this one.
    """

    def __init__(self, trials: int, minutes: float | None, earlier: Iterable[tuple[float, float]]) -> None:
        self.trials_started = 0
        self._trials_finished = 0
        self._most_trials = trials
        self._most_seconds = math.inf if minutes is None else 60 * minutes
        self._seconds_of_earlier_commands = 0.0
        self._first_start = math.inf
        self._last_end = -math.inf
        for start, seconds in sorted(earlier):
            if start > self._last_end + _RESTART_GAP_SECONDS:
                self._begin_command()
            self.trials_started += 1
            self.trial_finished(start, seconds)
        self._begin_command()

    @property
    def trials_left(self) -> int:
        """How many more may start. Where time is the limit, this is an estimate that is 0 only once the time is up."""
        left: float = self._most_trials - self.trials_started
        spent = self._seconds_spent()
        if spent > 0:
            at_this_pace = self._trials_finished * (self._most_seconds - spent) / spent
            left = min(left, at_this_pace)
        return math.ceil(max(left, 0))

    def trial_finished(self, start: float, seconds: float) -> None:
        """Count a trial that began at the timestamp `start`, and trained for `seconds`."""
        self._trials_finished += 1
        self._first_start = min(self._first_start, start)
        self._last_end = max(self._last_end, start + seconds)

    def close(self) -> None:
        """Allow no more trials."""
        self._most_trials = self.trials_started

    def _seconds_spent(self) -> float:
        return self._seconds_of_earlier_commands + max(self._last_end - self._first_start, 0)

    def _begin_command(self) -> None:
        self._seconds_of_earlier_commands = self._seconds_spent()
        self._first_start = math.inf
        self._last_end = -math.inf

"""Failures that all of a variant's trials share, such as a library that the workers lack.

Such a fault says nothing about an architecture. So it stops the variant early, and once its cause is mended, the same
command trains those trials. A failure among trials that succeed is the trial's own, and its row is final.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from dlstm.results.writer import Row
from dlstm.spec.records import TrialResult, TrialSpec
from dlstm.support.errors import DlstmError

_FAILURES_TO_STOP = 5


class FinishedTrial(NamedTuple):
    """A trial that has ended, with its row of the `trials` table."""

    spec: TrialSpec
    result: TrialResult
    row: Row


class FailureGuard:
    """Holds a variant's failed trials back from the folder until one of its trials does not fail.

    `recorded` has the rows of earlier commands, by variant and in the order of their trial numbers.
    """

    def __init__(self, recorded: Mapping[str, Sequence[Row]]) -> None:
        self._final_rows = {label: _without_shared_failures(rows) for label, rows in recorded.items()}
        self._working: set[str] = set()  # the variants whose failures are now known to be each trial's own
        self._held: defaultdict[str, list[FinishedTrial]] = defaultdict(list)

    def final_rows(self, variant: str) -> Sequence[Row]:
        """A variant's recorded trials that are not to be trained again."""
        return self._final_rows.get(variant, [])

    def has_stopped(self, variant: str) -> bool:
        """Whether so many of a variant's trials have failed that it should start no more."""
        return len(self._held.get(variant, ())) >= _FAILURES_TO_STOP

    def admit(self, trial: FinishedTrial) -> list[FinishedTrial]:
        """The trials to record now: this one with those held before it, or none if this one is held too."""
        variant = trial.spec.variant
        self._held[variant].append(trial)
        if variant not in self._working and self._may_be_shared(trial):
            return []
        self._working.add(variant)
        return self._held.pop(variant)

    def finish(self, say: Callable[[str], None]) -> list[FinishedTrial]:
        """The trials still to record once nothing more can run.

        A variant that has only ever failed does not spoil the results of the others: the user is told, and its
        failures are recorded once, to be seen beside them. Otherwise, failures still held raise a `DlstmError`.
        """
        has_results = bool(self._working) or any(self._final_rows.values())
        if self._held and not has_results:
            failures = [trial for held in self._held.values() for trial in held]
            problem = f"Every trial failed, so the sweep stopped after {len(failures)}, and recorded none of them."
            remedy = "Mend the cause, and run the same command again."
            raise DlstmError(f"{problem} The first: {failures[0].result.error}\n{remedy}")

        remedy = "Mend the cause, and run the same command again. If the task or `train` must change, use a new folder."
        to_record = []
        for variant, held in self._held.items():
            cause = f"The first: {held[0].result.error}"
            if self.final_rows(variant):
                raise DlstmError(f"Every new trial of {variant} failed, and none was recorded. {cause}\n{remedy}")
            say(f"Every trial of {variant} failed. {cause}\n{remedy}")
            if variant not in self._final_rows:  # or an earlier command has recorded them
                to_record += held
        return to_record

    def _may_be_shared(self, trial: FinishedTrial) -> bool:
        """Whether a trial failed with an error that might strike all of its variant's trials."""
        if trial.result.status != "failed":
            return False
        # If the folder already has this error beside trials that worked, it strikes only some trials.
        return all(row["error"] != trial.result.error for row in self.final_rows(trial.spec.variant))


def _without_shared_failures(rows: Sequence[Row]) -> Sequence[Row]:
    """A variant's rows, without the failures that were recorded while every one of its trials failed.

    Such failures come from a shared fault, so they are dropped, and their trials count as not yet trained. They are
    always the variant's first rows. The failed rows at the start are therefore dropped in two cases:

    - No row follows them, so the variant has never worked.
    - A later row is of the same trial as one of them, so an earlier command has already retried them.

    Otherwise those trials failed by themselves, and all rows are kept.
    """
    first_failures = set()
    for row in rows:
        if row["status"] != "failed" or _identity(row) in first_failures:
            break
        first_failures.add(_identity(row))
    later_rows = rows[len(first_failures) :]
    if not later_rows or any(_identity(row) in first_failures for row in later_rows):
        return later_rows
    return rows


def _identity(row: Row) -> tuple[str, int, str]:
    """What a trial's row has in common with the row of its retry."""
    return row["config"], row["seed"], row["origin"]

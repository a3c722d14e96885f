"""How much lookahead a task needs, judged within one series of networks."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Literal

from dlstm.analysis.ranking import Row, never_failed
from dlstm.analysis.series import Series

# From about this lookahead on, a d-LSTM without taps often fails to learn to carry its inputs.
_HARD_TO_LEARN = 8

Doubt = Literal["learned nothing", "gets worse", "behind the Bi-LSTM", "flat"]


@dataclass(frozen=True)
class LookaheadFinding:
    """What one series shows. Every row here has been compared with the series' reference by `Differences.from_rows`."""

    series: Series
    bidirectional: Row | None  # the best Bi-LSTM
    best_streaming: Row  # which need not be in the series

    @property
    def longest(self) -> int:
        """The longest lookahead that was tried. Nothing is claimed beyond it."""
        return int(self.series.members[-1]["lookahead"])

    @cached_property
    def too_short(self) -> list[Row]:
        """The members that, like every shorter one, are shown to be behind the reference by more than the margin."""
        return list(takewhile(lambda row: row["within_margin"] == "no" and never_failed(row), self.series.members))

    @property
    def at_least(self) -> int:
        """The lookahead that is shown to be needed."""
        return int(self.too_short[-1]["lookahead"]) + 1 if self.too_short else 0

    @cached_property
    def sufficient(self) -> Row:
        """The shortest member that is shown to be within the margin of the reference, which itself counts."""
        for row in self.series.members:
            if row["verdict"] == "baseline":
                break
            if row["within_margin"] == "yes" and row["beats_constant"] and never_failed(row):
                return row
        return self.series.reference

    @property
    def enough(self) -> int | None:
        """The lookahead that is shown to be enough, or None if the series cannot be trusted to show that."""
        return None if self.doubt else int(self.sufficient["lookahead"])

    @property
    def undecided(self) -> list[Row]:
        """The members between those that are too short and the sufficient one."""
        return self.series.members[len(self.too_short) : self.series.members.index(self.sufficient)]

    @cached_property
    def got_worse(self) -> list[Row]:
        """The members beyond the sufficient one that failed to train: more lookahead cannot make a task harder.

        A plain network counts as soon as its score is beyond the margin, shown or not. Its seeds fail one by one, so a
        failure widens the interval that would have to show it.
        """

        def is_worse(row: Row) -> bool:
            if self.series.is_tapped:
                return bool(row["within_margin"] == "no")
            return row["difference"] is not None and loss(row, "difference") > row["margin"]

        longer = self.series.members[self.series.members.index(self.sufficient) + 1 :]
        return [row for row in longer if is_worse(row) or not never_failed(row)]

    @cached_property
    def doubt(self) -> Doubt | None:
        """The reason why the series does not show that any lookahead is enough, or None.

        A plain series levels off both where the future has no more to give and where long delays fail to learn. It is
        believed only if it holds its score, no Bi-LSTM is far ahead, and it has gained from some lookahead or has only
        short ones.
        """
        if not self.series.reference["beats_constant"]:
            return "learned nothing"
        if self.series.is_tapped or self.sufficient["lookahead"] == self.longest:
            return None
        if self.got_worse:
            return "gets worse"
        if is_far_better(self.bidirectional):
            return "behind the Bi-LSTM"
        if not self.too_short and self.longest >= _HARD_TO_LEARN:
            return "flat"
        return None


def loss(row: Row, column: str) -> float:
    """Return a compared row's `difference`, or an end of its interval, with the sign that makes worse positive."""
    return float(-row[column] if row["maximize"] else row[column])


def greatest_loss(row: Row) -> float | None:
    """Return the most by which a compared row may be behind its baseline, or None if it has no interval."""
    if row["difference_low"] is None:
        return None
    return max(loss(row, "difference_low"), loss(row, "difference_high"))


def is_far_better(row: Row | None) -> bool:
    """Return whether a compared row is shown to be better than its baseline by more than the margin."""
    if row is None:
        return False
    most = greatest_loss(row)
    return most is not None and most < -row["margin"]

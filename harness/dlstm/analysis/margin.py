"""How much worse a score may be and still count as the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from dlstm.analysis.ranking import DIRECTION
from dlstm.spec.fields import number
from dlstm.support.errors import SpecError

_LEAST_SHARE = 0.01
_MOST_SHARE = 0.1


@dataclass(frozen=True)
class Margin:
    """How much worse than a reference a score may be and still count as the same."""

    amount: float | None = None  # None stands for the default
    relative: bool = False  # whether `amount` is a share of the reference's score

    @classmethod
    def parse(cls, typed: str | float | None) -> Self:
        """Return the margin that a user gave, such as 0.003 or "5%". None gives the default."""
        if typed is None:
            return cls()
        text = str(typed).strip()
        try:
            amount = number(0, 1e300)("margin", text.removesuffix("%"))
        except SpecError:
            remedy = "give a difference in the score, such as 0.003, or a share of the baseline's score, such as 5%."
            raise SpecError("margin", typed, remedy) from None
        if text.endswith("%"):
            return cls(amount / 100, relative=True)
        return cls(amount)

    def around(self, score: pl.Expr) -> pl.Expr:
        """Return the margin around a reference's `score`, in the score's own units, for the rows of a ranking."""
        if self.amount is None:
            return _default_margin(score)
        if self.relative:
            return self.amount * score.abs()
        return pl.lit(self.amount)

    def covers(self, reference: Mapping[str, Any]) -> pl.Expr:
        """Return whether each row of a ranking is within the margin of the row `reference`, on validation."""
        score = pl.lit(reference["valid_score"], pl.Float64)
        return DIRECTION * (score - pl.col("valid_score")) <= self.around(score)

    def text(self, amount: float) -> str:
        """Return the margin as it stands in a sentence. `amount` is what it comes to in the score's units."""
        if self.amount is None:
            return f"{amount:.2g}"
        if self.relative:
            return f"{100 * self.amount:g}%"
        return f"{self.amount:g}"


def _default_margin(score: pl.Expr) -> pl.Expr:
    """Return a share of the reference's gain over a constant answer, which means the same on any scale.

    The share is 2 / sqrt(test positions), from 1% to 10%: a small test set could show nothing to be within 1%. The
    margin is never more than half of the error that the reference has left, which is its distance from 1 if higher is
    better, and from 0 if lower is. A score beyond that end has no such error, and gets 1% of the gain.
    """
    gain = (score - pl.col("trivial_score")).abs()
    share = (2 / pl.col("test_positions").sqrt()).fill_null(0).clip(_LEAST_SHARE, _MOST_SHARE)
    error = pl.when("maximize").then(1 - score).otherwise(score)
    return pl.when(error >= 0).then(pl.min_horizontal(share * gain, error / 2)).otherwise(_LEAST_SHARE * gain)

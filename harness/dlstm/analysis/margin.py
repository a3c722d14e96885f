"""How much worse a score may be and still count as the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from dlstm.analysis.ranking import DIRECTION
from dlstm.spec.fields import number
from dlstm.support.errors import SpecError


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

    def text(self, reference: Mapping[str, Any]) -> str:
        """Return the margin around the row `reference`, as it stands in a sentence."""
        if self.amount is None:
            row = pl.DataFrame({name: [reference[name]] for name in ("valid_score", "trivial_score", "maximize")})
            return f"{row.select(_default_margin(pl.col('valid_score'))).item():.2g}"
        if self.relative:
            return f"{100 * self.amount:g}%"
        return f"{self.amount:g}"


def _default_margin(score: pl.Expr) -> pl.Expr:
    """Return 1% of the reference's gain over a constant answer, which means the same on any scale.

    Many metrics end at 1 when higher is better, or at 0 when lower is. Near that end, 1% of the gain could be many
    times the error that is left, so the margin shrinks to that error, down to 0.1% of the gain. A score beyond that
    end shows that its metric has no such end, and gets the whole 1%.
    """
    gain = (score - pl.col("trivial_score")).abs()
    error = pl.when("maximize").then(1 - score).otherwise(score)
    return pl.when(error >= 0).then(error.clip(gain / 1000, gain / 100)).otherwise(gain / 100)

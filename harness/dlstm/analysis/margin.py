"""How much worse a score may be and still count as the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from dlstm.analysis.ranking import BETTER
from dlstm.spec.fields import number
from dlstm.support.errors import SpecError


@dataclass(frozen=True)
class Margin:
    """The default means the same on any scale: 1% of the reference's gain over a constant answer.

    That could be many times a nearly perfect reference's error, so it shrinks to that error, down to 0.1%.
    """

    amount: float | None = None
    relative: bool = False

    @classmethod
    def parse(cls, typed: str | float | None) -> Self:
        if typed is None:
            return cls()
        try:
            amount = number(0, 1e300)("margin", str(typed).strip().removesuffix("%"))
        except SpecError:
            problem = "give a difference in the score, such as 0.003, or a share of the baseline's, such as 5%."
            raise SpecError("margin", typed, problem) from None
        return cls(amount / 100, relative=True) if "%" in str(typed) else cls(amount)

    def around(self, score: pl.Expr) -> pl.Expr:
        """In the score's own units, for the rows of a ranking."""
        if self.amount is not None:
            return self.amount * (score.abs() if self.relative else pl.lit(1.0))
        gain, error = (score - pl.col("trivial_score")).abs(), pl.when("maximize").then(1 - score).otherwise(score)
        return error.clip(gain / 1000, gain / 100)

    def keeps(self, best: Mapping[str, Any]) -> pl.Expr:
        """Whether a row of a ranking is within this of `best`, on validation."""
        score = pl.lit(best["valid_score"], pl.Float64)
        return BETTER * (score - pl.col("valid_score")) <= self.around(score)

    def in_words(self, best: Mapping[str, Any]) -> str:
        if self.amount is not None:
            return f"{100 * self.amount:g}%" if self.relative else f"{self.amount:g}"
        row = pl.DataFrame({name: [best[name]] for name in ("valid_score", "trivial_score", "maximize")})
        return f"{row.select(self.around(pl.col('valid_score'))).item():.2g}"

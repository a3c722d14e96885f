"""One configuration's test score against another's."""

import polars as pl

from dlstm.analysis.intervals import half_width, jackknife_variance, seed_noise
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import BETTER, IS_RANKED
from dlstm.results.reader import Tables

ALIKE = "cannot be told apart"


def mean_parts(tables: Tables) -> pl.LazyFrame:
    """Each ranked configuration's score on each part of the test set, over its seeds."""
    parts = tables["test_parts"].join(tables["trials"].filter(IS_RANKED).select("trial", "config"), "trial")
    return parts.group_by("config", "part").agg(pl.col("score").mean(), pl.col("positions").first())


def against(rows: pl.DataFrame, ranked: pl.DataFrame, parts: pl.DataFrame, margin: Margin) -> pl.DataFrame:
    """Set each of `rows` against the configuration in `ranked` that its column `rival` names.

    The interval allows for the seeds of both, and for the choice of test sequences, which the two share.
    """
    theirs = ranked.select(
        rival="config", baseline="name", rival_score="test_score", rival_sd="test_sd", rival_seeds="complete"
    )
    paired = rows.select("config", "rival").join(parts, "config")
    paired = paired.join(parts.select("part", rival="config", theirs="score"), ["rival", "part"])
    resampled = paired.group_by("config").agg(
        sampling=jackknife_variance(pl.col("score") - pl.col("theirs"), pl.col("positions")), parts=pl.len()
    )
    sequences = pl.col("sampling").fill_null(0), (pl.col("parts").fill_null(2) - 1).clip(1)
    is_other = pl.col("config") != pl.col("rival")
    difference, half = pl.col("difference"), pl.col("half")
    gain, allowed = BETTER * difference, margin.around(pl.col("rival_score"))
    return (
        rows.join(theirs, "rival", "left", maintain_order="left")
        .join(resampled, "config", "left", maintain_order="left")
        .with_columns(
            difference=pl.when(is_other).then(pl.col("test_score") - pl.col("rival_score")),
            half=half_width([seed_noise("test_sd", "complete"), seed_noise("rival_sd", "rival_seeds"), sequences]),
        )
        .with_columns(
            difference_low=difference - half,
            difference_high=difference + half,
            verdict=_first_true(
                (~is_other, "baseline"),
                (gain > half, "better"),
                (gain < -half, "worse"),
                (gain.abs() <= half, ALIKE),
                (gain.is_not_null(), "too few seeds"),
            ),
            within_margin=_first_true(
                (gain - half >= -allowed, "yes"), (gain + half < -allowed, "no"), (gain.is_not_null(), "undecided")
            ),
        )
        .drop("rival_score", "rival_sd", "rival_seeds", "sampling", "parts", "half")
    )


def _first_true(*cases: tuple[pl.Expr, str]) -> pl.Expr:
    return pl.coalesce(pl.when(condition).then(pl.lit(word)) for condition, word in cases)

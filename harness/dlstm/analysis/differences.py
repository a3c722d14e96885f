"""The difference between two configurations' test scores, with its interval and its verdict."""

import polars as pl

from dlstm.analysis.intervals import Noise, half_width, jackknife_variance, seed_noise
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import DIRECTION, IS_RANKED
from dlstm.results.reader import Tables

ALIKE = "cannot be told apart"


def mean_part_scores(tables: Tables) -> pl.LazyFrame:
    """Return each ranked configuration's score on each part of the test set, as the mean over its seeds."""
    configs = tables["trials"].filter(IS_RANKED).select("trial", "config")
    parts = tables["test_parts"].join(configs, "trial")
    return parts.group_by("config", "part").agg(pl.col("score").mean(), pl.col("positions").first())


def with_differences(ranked: pl.DataFrame, reference: pl.Expr, parts: pl.DataFrame, margin: Margin) -> pl.DataFrame:
    """Return the ranking with each row compared to the row whose `config` is `reference`.

    The new columns are `baseline` (that row's name), `difference` with its `_low` and `_high`, `verdict` and
    `within_margin`. The interval allows for the seeds of both rows, and for the choice of test sequences, which the two
    share. `parts` comes from `mean_part_scores`.
    """
    references = ranked.select(
        reference="config",
        baseline="name",
        reference_score="test_score",
        reference_sd="test_sd",
        reference_seeds="complete",
    )
    rows = ranked.with_columns(reference=reference)
    rows = rows.join(references, "reference", "left", maintain_order="left")
    rows = rows.join(_sampling_variances(rows, parts), "config", "left", maintain_order="left")

    is_reference = pl.col("config") == pl.col("reference")
    # A folder of format 1 has no test parts, so only its seeds count.
    test_set_noise = Noise(pl.col("sampling_variance").fill_null(0), (pl.col("parts").fill_null(2) - 1).clip(1))
    noises = [seed_noise("test_sd", "complete"), seed_noise("reference_sd", "reference_seeds"), test_set_noise]
    rows = rows.with_columns(
        difference=pl.when(~is_reference).then(pl.col("test_score") - pl.col("reference_score")),
        half=half_width(noises),
    )

    difference = pl.col("difference")
    half = pl.col("half")
    gain = DIRECTION * difference
    allowed_loss = margin.around(pl.col("reference_score"))
    rows = rows.with_columns(
        difference_low=difference - half,
        difference_high=difference + half,
        verdict=_first_true(
            (is_reference, "baseline"),
            (gain > half, "better"),
            (gain < -half, "worse"),
            (gain.abs() <= half, ALIKE),
            (gain.is_not_null(), "too few seeds"),
        ),
        within_margin=_first_true(
            (gain - half >= -allowed_loss, "yes"),
            (gain + half < -allowed_loss, "no"),
            (gain.is_not_null(), "undecided"),
        ),
    )
    return rows.drop(
        "reference", "reference_score", "reference_sd", "reference_seeds", "sampling_variance", "parts", "half"
    )


def _sampling_variances(rows: pl.DataFrame, parts: pl.DataFrame) -> pl.DataFrame:
    """Return, for each `config`, the variance that the choice of test sequences gives its difference."""
    reference_parts = parts.select("part", reference="config", reference_score="score")
    pairs = rows.select("config", "reference").join(parts, "config").join(reference_parts, ["reference", "part"])
    variance = jackknife_variance(pl.col("score") - pl.col("reference_score"), pl.col("positions"))
    return pairs.group_by("config").agg(sampling_variance=variance, parts=pl.len())


def _first_true(*cases: tuple[pl.Expr, str]) -> pl.Expr:
    """Return the text of the first case whose condition holds, or null."""
    return pl.coalesce(pl.when(condition).then(pl.lit(text)) for condition, text in cases)

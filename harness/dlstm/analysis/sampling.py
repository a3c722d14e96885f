"""The test set's sampling error: how much a score, or a difference of two, owes to the choice of test data."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple, Self

import polars as pl

from dlstm.analysis.intervals import jackknife_variance
from dlstm.analysis.ranking import IS_RANKED
from dlstm.results.reader import Tables

# A part is known by its place among the scored positions. Its number is not enough, since a resumed folder may have
# rows whose test split an earlier release cut differently.
_PART = ("end", "positions")
_PARTS_SCHEMA = {"config": pl.String, "end": pl.Int64, "positions": pl.Int64, "score": pl.Float64}

CONSTANT_CONFIG = "constant answer on " + pl.col("variant")  # stands for that answer where a `config` is wanted


def mean_part_scores(tables: Tables) -> pl.LazyFrame:
    """Return each ranked configuration's score on each part of the test set, as the mean over its seeds.

    The column `seed_part_variance` is the same in all rows of a configuration. It is the variance that its mean score
    gets from single seeds doing well or badly on single parts.
    """
    configs = tables["trials"].filter(IS_RANKED).select("trial", "config")
    parts = tables["test_parts"].join(configs, "trial")
    parts = parts.with_columns(end=pl.col("positions").cum_sum().over("trial", order_by="part"))
    parts = parts.with_columns(parts=pl.len().over("trial")).filter(pl.col("parts") == pl.max("parts").over("config"))
    parts = parts.with_columns(mean_score=pl.col("score").mean().over("config", *_PART))

    residual = pl.col("score") - pl.col("mean_score")
    by_seed = parts.group_by("config", "trial").agg(variance=jackknife_variance(residual, pl.col("positions")))
    seeds = pl.len()
    by_config = by_seed.group_by("config").agg(seed_part_variance=pl.sum("variance") / (seeds * (seeds - 1)).clip(1))
    return parts.group_by("config", *_PART).agg(score=pl.first("mean_score")).join(by_config, "config")


class PartScores(NamedTuple):
    """The scores of configurations, and of each variant's constant answer, on the parts of the test set."""

    parts: pl.DataFrame  # one row for each `config` and part
    totals: pl.DataFrame  # one row for each `config`: `parts`, `test_positions`, `part_variance`, `seed_part_variance`

    @classmethod
    def of(cls, mean_scores: pl.DataFrame, constant_parts: Mapping[str, Mapping[str, Any]]) -> Self:
        """Return the scores, from `mean_part_scores` and from what the manifests hold under `constant_parts`."""
        rows = [
            (label, end, positions, score)
            for label, stored in constant_parts.items()
            for end, positions, score in zip(
                accumulate(stored["positions"]), stored["positions"], stored["scores"], strict=False
            )
        ]
        constants = pl.DataFrame(rows, _PARTS_SCHEMA, orient="row").rename({"config": "variant"})
        constants = constants.select(CONSTANT_CONFIG.alias("config"), *_PART, "score", seed_part_variance=0.0)
        parts = pl.concat([mean_scores, constants], how="diagonal_relaxed")
        variance = jackknife_variance(pl.col("score"), pl.col("positions"))
        totals = parts.group_by("config").agg(
            pl.first("seed_part_variance"),
            parts=pl.len(),
            test_positions=pl.sum("positions"),
            part_variance=pl.when(pl.len() > 1).then(variance),
        )
        return cls(parts.drop("seed_part_variance"), totals)

    def of_differences(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Return the sampling error of each `config` minus its `reference`.

        The columns are `config`, `part_variance` and `parts`. The variance is null if neither side has two parts.
        Sides whose parts are not the same positions cannot be paired, and get the most that their own variances allow.
        """
        reference_parts = self.parts.rename({"config": "reference", "score": "reference_score"})
        both = pairs.join(self.parts, "config").join(reference_parts, ["reference", *_PART])
        paired = both.group_by("config").agg(
            paired_variance=jackknife_variance(pl.col("score") - pl.col("reference_score"), pl.col("positions")),
            paired_parts=pl.len(),
        )
        own = self.totals.drop_nulls("part_variance").select("config", "parts", "part_variance")
        rows = pairs.join(own, "config", "left").join(paired, "config", "left")
        rows = rows.join(own, left_on="reference", right_on="config", how="left", suffix="_of_reference")

        is_paired = (pl.col("paired_parts") == pl.col("parts")) & (pl.col("parts") == pl.col("parts_of_reference"))
        worst_case = 4 * pl.mean_horizontal("part_variance", "part_variance_of_reference")
        return rows.select(
            "config",
            part_variance=pl.when(is_paired).then("paired_variance").otherwise(worst_case),
            parts=pl.min_horizontal("parts", "parts_of_reference"),
        )

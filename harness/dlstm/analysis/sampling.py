"""The test set's sampling error: how much a score, or a difference of two, owes to the choice of test data."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, TypeAlias

import polars as pl

from dlstm.analysis.intervals import jackknife_variance

# A part is known by its place among the scored positions. Its number is not enough, since a resumed folder may have
# rows whose test split an earlier release cut differently.
_PART = ("end", "positions")
_PARTS_SCHEMA = {"variant": pl.String, "part": pl.Int64, "positions": pl.Int64, "score": pl.Float64}

CONSTANT_CONFIG = "constant answer on " + pl.col("variant")  # stands for that answer where a `config` is wanted
ConstantParts: TypeAlias = Mapping[str, Mapping[str, Any]]  # by a variant's label

# Plain sums, which are quick over millions of rows, and from which `_variance_from_sums` follows.
_WEIGHT = pl.col("positions")
_WEIGHTED = _WEIGHT * pl.col("score")
_SUMS = (
    _WEIGHT.sum().alias("weight"),
    _WEIGHTED.sum().alias("weighted"),
    (_WEIGHT * _WEIGHT).sum().alias("weight_squares"),
    (_WEIGHT * _WEIGHTED).sum().alias("products"),
    (_WEIGHTED * _WEIGHTED).sum().alias("weighted_squares"),
)


class PartScores(NamedTuple):
    """The scores of configurations, and of each variant's constant answer, on the parts of the test set.

    In `totals`, `part_variance` is the sampling variance of a configuration's mean score. `seed_part_variance` is the
    share of that which comes from single seeds doing well or badly on single parts.
    """

    parts: pl.DataFrame  # one row for each `config` and part, with the mean `score` over the seeds
    totals: pl.DataFrame  # one row for each `config`, which also has `parts` and `test_positions`

    @classmethod
    def of(cls, trials: pl.DataFrame, test_parts: pl.DataFrame, constant_parts: ConstantParts) -> Self:
        """Return the scores of these trials, from the table `test_parts` and the manifests' `constant_parts`."""
        configs = trials.lazy().select("trial", "config", first_trial=pl.min("trial").over("config"))
        by_trial = test_parts.lazy().group_by("trial").agg(*_SUMS, parts=pl.len()).join(configs, "trial").collect()
        by_trial = by_trial.filter(pl.col("parts") == pl.max("parts").over("config"))  # an earlier release cut fewer
        of_seeds = by_trial.group_by("config").agg(seeds=pl.len(), variance_of_one_seed=_variance_from_sums().mean())

        means = (
            test_parts.lazy()
            .join(by_trial.lazy().select("trial", "first_trial"), "trial")
            .group_by("first_trial", "part")  # which is much quicker than by the text of `config`
            .agg(pl.first("positions"), pl.mean("score"))
            .join(configs.select("config", first_trial="trial"), "first_trial")
            .select("config", "part", "positions", "score")
        )
        parts = pl.concat([means.collect(), _constants(constant_parts)])
        parts = parts.with_columns(end=pl.col("positions").cum_sum().over("config", order_by="part")).drop("part")

        totals = parts.lazy().group_by("config").agg(*_SUMS, parts=pl.len()).collect().join(of_seeds, "config", "left")
        variance = pl.when(pl.col("parts") > 1).then(_variance_from_sums())
        # What all seeds share is in both variances, and what they do not is divided by their number in the mean's.
        seed_part_variance = (pl.col("variance_of_one_seed") - variance) / (pl.col("seeds") - 1)
        totals = totals.select(
            "config",
            "parts",
            test_positions="weight",
            part_variance=variance,
            seed_part_variance=pl.when(pl.col("seeds") > 1).then(seed_part_variance).fill_null(0).clip(0),
        )
        return cls(parts, totals)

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


def _variance_from_sums() -> pl.Expr:
    """Return the variance of the parts' weighted mean. For parts of equal size, it is the jackknife's."""
    mean = pl.col("weighted") / pl.col("weight")
    squares = pl.col("weighted_squares") - 2 * mean * pl.col("products") + mean**2 * pl.col("weight_squares")
    return squares.clip(0) / pl.col("weight") ** 2 * pl.col("parts") / (pl.col("parts") - 1)


def _constants(constant_parts: ConstantParts) -> pl.DataFrame:
    rows = [
        (label, part, positions, score)
        for label, stored in constant_parts.items()
        for part, (positions, score) in enumerate(zip(stored["positions"], stored["scores"], strict=False))
    ]
    return pl.DataFrame(rows, _PARTS_SCHEMA, orient="row").select(
        CONSTANT_CONFIG.alias("config"), pl.exclude("variant")
    )

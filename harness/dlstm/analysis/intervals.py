"""95% intervals that hold for a handful of seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl


class Noise(NamedTuple):
    """One source of error in an estimate."""

    variance: pl.Expr
    freedom: pl.Expr  # the degrees of freedom with which that variance is known


def seed_noise(sd: str, seeds: str) -> Noise:
    """Return the noise in a mean over seeds, from the columns of their standard deviation and their count."""
    return Noise(pl.col(sd) ** 2 / pl.col(seeds), pl.col(seeds).cast(pl.Float64) - 1)


def half_width(noises: Sequence[Noise]) -> pl.Expr:
    """Return half the interval of a sum of independent noises: Student's t, with Welch's degrees of freedom.

    It is null if one of the noises comes from a single seed.
    """
    variance = pl.sum_horizontal([noise.variance for noise in noises], ignore_nulls=False)
    welch_terms = [(noise.variance / variance) ** 2 / noise.freedom for noise in noises]
    freedom = 1 / pl.sum_horizontal(welch_terms, ignore_nulls=False)
    quantile = freedom.map_batches(_t_quantiles, pl.Float64, is_elementwise=True)
    return pl.when(variance > 0).then(quantile * variance.sqrt()).otherwise(variance)


def mean_half_width(values: Sequence[float]) -> float:
    """Return half the interval of the mean of two or more values."""
    sample = pl.DataFrame({"value": values}, {"value": pl.Float64}).select(sd=pl.col("value").std(), count=pl.len())
    return sample.select(half_width([seed_noise("sd", "count")])).item()


def jackknife_variance(value: pl.Expr, weight: pl.Expr) -> pl.Expr:
    """Return the variance of a group's weighted mean, estimated by leaving out each of its rows."""
    means_without_each = ((value * weight).sum() - value * weight) / (weight.sum() - weight)
    return (means_without_each.var(ddof=0) * (pl.len() - 1)).fill_nan(0)


def _t_quantiles(freedom: pl.Series) -> pl.Series:
    """Return the 97.5% quantile of Student's t for each number of degrees of freedom."""
    # These take longer to import than most queries take to run, and only a query for intervals gets here.
    import numpy as np
    from scipy.special import stdtrit

    distinct, indices = np.unique(freedom.to_numpy(), return_inverse=True)  # each quantile takes a root search
    return pl.Series(stdtrit(distinct, 0.975)[indices])

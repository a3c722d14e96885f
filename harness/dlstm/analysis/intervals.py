"""95% intervals that hold for a handful of seeds."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import stdtrit

# The variance of an estimate, and the degrees of freedom with which that variance is known.
Noise = tuple[pl.Expr, pl.Expr]


def seed_noise(sd: str, seeds: str) -> Noise:
    return pl.col(sd) ** 2 / pl.col(seeds), pl.col(seeds).cast(pl.Float64) - 1


def half_width(noises: Sequence[Noise]) -> pl.Expr:
    """Student's t for a sum of independent noises, with Welch's degrees of freedom. Null if one has a single seed."""
    variance = pl.sum_horizontal((each for each, _ in noises), ignore_nulls=False)
    freedom = 1 / pl.sum_horizontal(((each / variance) ** 2 / known for each, known in noises), ignore_nulls=False)
    quantile = freedom.map_batches(_quantile, pl.Float64, is_elementwise=True)
    return pl.when(variance > 0).then(quantile * variance.sqrt()).otherwise(variance)


def mean_half_width(values: Sequence[float]) -> float:
    """For the mean of one plain sample."""
    return float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / len(values) ** 0.5)


def jackknife_variance(value: pl.Expr, weight: pl.Expr) -> pl.Expr:
    """Of a weighted mean, by leaving out each row of a group in turn."""
    without_each = ((value * weight).sum() - value * weight) / (weight.sum() - weight)
    return (without_each.var(ddof=0) * (pl.len() - 1)).fill_nan(0)


def _quantile(freedom: pl.Series) -> pl.Series:
    distinct, places = np.unique(freedom.to_numpy(), return_inverse=True)  # each takes a root search
    return pl.Series(stdtrit(distinct, 0.975)[places])

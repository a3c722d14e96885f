"""Telling a spike, such as a logger's 9999, from the ordinary values of a column.

A spike's distance from the median is over ten times that of any ordinary value, and its square exceeds the sum of
theirs. Left in, it would set the column's scale and flatten everything else.
"""

import math

import numpy as np
import polars as pl

_RATIO = 10
_MOST_VALUES = 5  # distinct ones
_MOST_SHARE = 0.01  # of the rows
_LEAST_ROWS = 30
_LARGEST = float(np.finfo(np.float32).max)


def most_spikes(rows: int) -> int:
    """How many of a column's values may be spikes. More are a change of level, and real."""
    return max(int(_MOST_SHARE * rows), _MOST_VALUES)


def mean_and_deviation(values: pl.Series) -> tuple[float, float]:
    """The mean and the standard deviation of the values that are not missing."""
    return pl.select(mean=pl.lit(values).mean(), deviation=pl.lit(values).std(ddof=0)).row(0)


def ordinary_range(trained: pl.Series) -> tuple[float, float]:
    """The range outside which a number is a spike, from a column's training rows."""
    mean, deviation = mean_and_deviation(trained)
    if not deviation:
        return -_LARGEST, _LARGEST
    count = trained.count()
    least, greatest = pl.select(least=pl.lit(trained).min(), greatest=pl.lit(trained).max()).row(0)
    furthest = max(greatest - mean, mean - least)
    # However many spikes there are, they lie further out than this. Most columns so skip the search.
    least_deviations = min(6, math.sqrt(count / 8))
    if count >= _LEAST_ROWS and furthest > least_deviations * deviation:
        median = float(np.median(trained.drop_nulls().to_numpy()))
        threshold = _spike_threshold(trained, median)
        if threshold is not None:
            return median - threshold, median + threshold
    threshold = max(_RATIO * furthest, math.sqrt(count) * deviation)
    return mean - threshold, mean + threshold


def _spike_threshold(trained: pl.Series, median: float) -> float | None:
    """The distance from the median beyond which some of these values are spikes, or None if none is."""
    distances = np.abs(trained.drop_nulls().to_numpy() - median, dtype=np.float64)
    surely_ordinary = len(distances) - most_spikes(len(distances)) - 1
    distances.partition(surely_ordinary)
    rest, largest = distances[:surely_ordinary], np.sort(distances[surely_ordinary:])
    # The threshold, if each of the largest distances in turn were the last ordinary one.
    thresholds = np.maximum(_RATIO * largest, np.sqrt(rest @ rest + np.square(largest).cumsum()))
    next_is_spike = (largest[1:] > thresholds[:-1]) & (largest[:-1] > 0)
    for last_ordinary in np.flatnonzero(next_is_spike):
        if len(np.unique(largest[last_ordinary + 1 :])) <= _MOST_VALUES:
            return float(thresholds[last_ordinary])
    return None

"""Cutting long series into windows with unscored context on both sides."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dlstm.tasks.data import Split


def windows(inputs: NDArray[Any], targets: NDArray[Any], ranges: ArrayLike, size: int, context: int) -> Split:
    """A split that cuts long series into windows of `size` scored steps, with unscored `context` on both sides.

    Each range is (earliest, first, end). The rows from `first` to `end` are scored, each in exactly one window. Context
    reaches back to `earliest` at most, and never past `end`.
    """
    earliest, first, end = np.asarray(ranges, np.int64).reshape(-1, 3).T
    counts = (end - first + size - 1) // size
    range_of_window = np.repeat(np.arange(len(counts)), counts)
    number_in_range = np.arange(counts.sum()) - (counts.cumsum() - counts)[range_of_window]
    earliest, first, end = earliest[range_of_window], first[range_of_window], end[range_of_window]

    scored_from = first + number_in_range * size
    scored_to = np.minimum(scored_from + size, end)
    starts = np.maximum(scored_from - context, earliest)
    stops = np.minimum(scored_to + context, end)
    return Split(inputs, targets, starts, stops - starts, np.stack([scored_from, scored_to], 1) - starts[:, None])

"""Cutting long series into windows with unscored context on both sides."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dlstm.tasks.data import Split


def windows(inputs: NDArray[Any], targets: NDArray[Any], stretches: ArrayLike, size: int, context: int) -> Split:
    """Each stretch is (earliest, first, end): rows `first` to `end` are scored, each in exactly one window.

    Context reaches back to `earliest` at most, and never past `end`.
    """
    earliest, first, end = np.asarray(stretches, np.int64).reshape(-1, 3).T
    counts = -(-(end - first) // size)
    stretch = np.repeat(np.arange(len(counts)), counts)
    scored_from = first[stretch] + (np.arange(len(stretch)) - (counts.cumsum() - counts)[stretch]) * size
    scored_to = np.minimum(scored_from + size, end[stretch])
    starts, stops = np.maximum(scored_from - context, earliest[stretch]), np.minimum(scored_to + context, end[stretch])
    return Split(inputs, targets, starts, stops - starts, np.stack([scored_from, scored_to], 1) - starts[:, None])

"""An example of a task of your own. Use it as `task: {name: tasks/peaks.py:Peaks, radius: [1, 3]}`."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import dlstm


class Peaks(dlstm.Task):
    """Mark each value that is the largest within `radius` steps. That takes a lookahead of `radius`."""

    radius: int = 2
    length: int = 40
    samples: int = 2000

    def load(self, base: Path) -> dlstm.Data:
        """Sequences of random numbers, with each peak marked."""
        generator = np.random.default_rng(0)

        def split(count: int) -> dlstm.Split:
            x = generator.standard_normal((count, self.length))
            padded = np.pad(x, [(0, 0), (self.radius, self.radius)], constant_values=-np.inf)
            is_peak = x == sliding_window_view(padded, 2 * self.radius + 1, axis=1).max(axis=2)
            return dlstm.Split.of_arrays(x[..., None], is_peak)

        return dlstm.Data(split(self.samples), split(500), split(500), dlstm.Classification(2), features=1)

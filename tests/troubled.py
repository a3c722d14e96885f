"""A task that misbehaves on request. It waits by sleeping, so that a long trial leaves the processor free."""

import os
import time
from pathlib import Path

import numpy as np

import dlstm


class Troubled(dlstm.Task):
    trouble: str = "none"  # or exit, hang or raise
    pause: float = 0.0  # seconds a step
    unless: str = "-"  # a file whose presence mends the trouble, and whose size seeds the data

    def load(self, base):
        seed = Path(self.unless).stat().st_size if Path(self.unless).exists() else 0
        x = np.random.default_rng(seed).standard_normal((16, 6, 1))
        split = dlstm.Split.of_arrays(x, x[..., 0] > 0)
        return dlstm.Data(split, split, split, dlstm.Classification(2), features=1)

    def for_training(self, batch, data):
        trouble = "none" if Path(self.unless).exists() else self.trouble
        if trouble == "exit":
            os._exit(1)
        if trouble == "raise":
            raise ImportError("no library here")
        time.sleep(3600 if trouble == "hang" else self.pause)
        return batch._replace(inputs=batch.inputs + batch.inputs.new_empty(batch.inputs.shape).normal_(std=0.1))

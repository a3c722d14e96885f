"""What the generated tasks share: their sizes, and three splits that do not depend on each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from dlstm.spec.fields import whole
from dlstm.support.memory import refuse_if_too_large
from dlstm.tasks.base import Task
from dlstm.tasks.data import Split

_BYTES_A_STEP = 40  # with the temporaries of generating it


@dataclass(frozen=True)
class SyntheticTask(Task):
    length: Annotated[int, whole(1, 1_000_000)]
    samples: Annotated[int, whole(1, 10**9)]
    eval_samples: Annotated[int, whole(1, 10**9)]
    data_seed: Annotated[int, whole(0, 2**32)]

    def splits(self, draw: Callable[[np.random.Generator, int], tuple[NDArray[Any], NDArray[Any]]]) -> list[Split]:
        """Train, validation and test, from `draw(generator, count)`. More training data leaves the others alone."""
        counts = self.samples, self.eval_samples, self.eval_samples
        field = "samples" if self.samples >= self.eval_samples else "eval_samples"
        needed = sum(counts) * self.length * _BYTES_A_STEP
        refuse_if_too_large(field, getattr(self, field), needed, "Use fewer or shorter sequences.")
        generators = np.random.default_rng(self.data_seed).spawn(len(counts))
        return [Split.of_arrays(*draw(generator, count)) for generator, count in zip(generators, counts, strict=True)]

"""Cutting the test split into parts, whose scores show how much a test score owes to the choice of test data."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlstm.spec.records import ScoredPart
from dlstm.tasks.data import Data, Split

_MOST_PARTS = 100
_ENOUGH_SEQUENCES = 10  # fewer say little about a variance
# Errors at neighbouring positions are correlated. Runs are few and long, so that their means hardly are.
_MOST_RUNS = 20
_SHORTEST_RUN = 40


class Partition:
    """The parts of a split: runs of neighbouring sequences, or of neighbouring positions if there are few sequences."""

    def __init__(self, split: Split, device: str | torch.device = "cpu") -> None:
        self._sequences = len(split)
        self._scored_lengths = split.lengths if split.scored is None else split.scored[:, 1] - split.scored[:, 0]
        self._positions = int(self._scored_lengths.sum())
        self.count = min(self._sequences, _MOST_PARTS)

        # For runs of positions: the number of each sequence's step 0, counted in the split's scored positions.
        self._first_positions: Tensor | None = None
        runs = min(max(self._positions // _SHORTEST_RUN, 2), _MOST_RUNS, self._positions)
        if self._sequences < min(runs, _ENOUGH_SEQUENCES):
            self.count = runs
            context = 0 if split.scored is None else split.scored[:, 0]
            scored_before = self._scored_lengths.cumsum() - self._scored_lengths
            self._first_positions = torch.tensor(scored_before - context, device=device)

    def of_batch(self, sequences: Tensor, longest: int) -> Tensor:
        """The part of each step of these sequences, as (sequences, longest). An unscored step gets any part."""
        if self._first_positions is None:
            return (sequences * self.count // self._sequences)[:, None].expand(-1, longest)
        positions = self._first_positions[sequences][:, None] + torch.arange(longest, device=sequences.device)
        return (positions * self.count // self._positions).clamp(0, self.count - 1)

    def sizes(self) -> NDArray[np.int64]:
        """How many of the split's `scored_targets` each part has."""
        numbers = np.arange(self.count + 1)
        if self._first_positions is not None:
            return np.diff(-(-numbers * self._positions // self.count))
        first_sequences = -(-numbers * self._sequences // self.count)
        return np.add.reduceat(self._scored_lengths, first_sequences[:-1])


def constant_answer_parts(data: Data) -> list[ScoredPart]:
    """A constant answer's score on each part of the test split. It is empty for an objective of the user's own."""
    if not hasattr(data.objective, "constant_outputs"):
        return []
    parts = np.split(data.test.scored_targets(), Partition(data.test).sizes().cumsum()[:-1])
    positions, *sums = data.metric.constant_sums(data.train.scored_targets(), parts)
    return data.metric.scored_parts(positions, sums)[1]

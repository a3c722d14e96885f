"""The sampler `random`."""

from collections.abc import Iterator

from dlstm.search.samplers.base import Sampler
from dlstm.search.space import Candidate


class RandomSampler(Sampler):
    """Draws each value at random: first the family and the layers, then the rest."""

    def candidates(self) -> Iterator[Candidate | None]:
        """Random points."""
        return self.random_candidates()

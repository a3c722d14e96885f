"""The sampler of `trials: all`."""

from dlstm.search.samplers.base import Sampler
from dlstm.search.space import Candidate


class GridSampler(Sampler):
    """Tries every configuration in turn."""

    def candidates(self) -> list[Candidate]:
        """No candidates, so that the study goes through the space in order."""
        return []

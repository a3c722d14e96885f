"""The sampler `guided`, which is the default."""

from collections.abc import Iterable, Iterator
from itertools import islice

from dlstm.search.forecast import Forecast
from dlstm.search.samplers.tpe import TpeSampler
from dlstm.search.space import Candidate, Space

# How many points of each kind the forecast chooses among.
_NEAR_TPE = 9
_NEAR_BEST = 16
_AT_RANDOM = 24
_RUNNERS_UP = 32  # of the proposal before


class GuidedSampler(TpeSampler):
    """Bayesian optimisation: proposes the candidate from which the forecast expects the greatest improvement."""

    def __init__(self, space: Space, forecast: Forecast, seed: int) -> None:
        super().__init__(space, forecast, seed)
        self._runners_up: list[Candidate] = []

    def candidates(self) -> Iterator[Candidate | None]:
        """A pool of points by their expected improvement, and then the rest of what `tpe` would offer."""
        best = self.forecast.best_complete()
        near_tpe = self.neighbourhood(self.ask_tpe())
        near_best = self.neighbourhood(self.space.at(best.point) if best else None)
        at_random = self.random_candidates()
        pool = [*islice(near_tpe, _NEAR_TPE), *islice(near_best, _NEAR_BEST), *islice(at_random, _AT_RANDOM)]

        ranked = self._by_expected_improvement(pool + self._runners_up)
        for offered, candidate in enumerate(ranked, 1):
            # Set before each yield, because the study stops reading at the candidate that it takes.
            self._runners_up = ranked[offered : offered + _RUNNERS_UP]
            yield candidate
        yield from near_tpe
        yield from at_random

    def _by_expected_improvement(self, pool: Iterable[Candidate | None]) -> list[Candidate]:
        distinct = list(dict.fromkeys(candidate for candidate in pool if candidate is not None))
        if not distinct:
            return []
        improvements = self.forecast.expected_improvement(distinct)
        return [distinct[index] for index in (-improvements).argsort(kind="stable")]

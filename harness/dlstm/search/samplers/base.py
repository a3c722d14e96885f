"""What every sampler is, and the two ways of drawing candidates that they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from random import Random
from typing import Any

from dlstm.search.forecast import Forecast
from dlstm.search.observations import Observation
from dlstm.search.space import Candidate, Point, Space
from dlstm.spec.dimension import Dimension
from dlstm.spec.records import Config

_RANDOM_DRAWS = 64
_NEIGHBOURS_AT_A_DISTANCE = 8
_MOST_CHANGES = 3
_NEAR = 0.1  # the share of a number's values that count as near, to either side


class Sampler(ABC):
    """Says what a search should try next.

    To add one, subclass this in a new file, write `candidates`, and name the class in `dlstm.spec.search.SAMPLERS`.
    The tests in `tests/search/test_contracts.py` then cover it.

    Attributes:
        space: What may be proposed.
        forecast: The study's model of final objective values, which is always up to date.
        random: The sampler's source of randomness. With no other, a search repeats for a given seed.
    """

    def __init__(self, space: Space, forecast: Forecast, seed: int) -> None:
        self.space = space
        self.forecast = forecast
        self.random = Random(seed)

    @abstractmethod
    def candidates(self) -> Iterable[Candidate | None]:
        """Finitely many candidates for the next trial, the most wanted first. `space.candidate` makes them.

        The study takes the first that is new, and reads no further. It skips None, which stands for an impossible
        point, and finds a new configuration itself if there is none among these.
        """

    def trial_started(self, config: Config) -> None:  # noqa: B027, it is optional
        """Note which configuration the study chose after the last call of `candidates`."""

    def observe(self, observation: Observation) -> None:  # noqa: B027, it is optional
        """Take in a finished trial. After a resume, this sampler will not have proposed it."""

    def random_candidates(self) -> Iterator[Candidate | None]:
        """Some points whose every value is drawn at random."""
        for _ in range(_RANDOM_DRAWS):
            yield self._complete_at_random({})

    def neighbourhood(self, centre: Candidate | None) -> Iterator[Candidate | None]:
        """`centre` itself, and then random points that differ from it in one, two and three dimensions."""
        if centre is None:
            return
        yield centre
        point = centre.point
        for changes in range(1, _MOST_CHANGES + 1):
            for _ in range(_NEIGHBOURS_AT_A_DISTANCE):
                dimensions = self.random.sample(list(point), min(changes, len(point)))
                changed = {dimension: self._nearby_value(dimension, point[dimension]) for dimension in dimensions}
                yield self._complete_at_random(point | changed)

    def _nearby_value(self, dimension: Dimension, value: Any) -> Any:
        """Another value of the dimension: any name, or a number near `value`."""
        values = dimension.values
        index = dimension.index(value)
        reach = math.ceil(len(values) * _NEAR) if dimension.ordered else len(values)
        below = values[max(index - reach, 0) : index]
        above = values[index + 1 : index + 1 + reach]
        return self.random.choice(below + above)

    def _complete_at_random(self, given: Point) -> Candidate | None:
        """The candidate with the `given` values, and random ones in any other dimension that applies."""
        return self.space.candidate(lambda each: given[each] if each in given else self.random.choice(each.values))

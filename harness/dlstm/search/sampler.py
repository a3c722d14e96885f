"""What a search tries next: always a configuration that is possible and new."""

import math
import random
from collections.abc import Iterator
from itertools import chain
from typing import Any

from dlstm.search.findings import Finding
from dlstm.search.space import Point, Space
from dlstm.search.tpe import Tpe
from dlstm.spec.dimension import Dimension
from dlstm.training.records import Config

_CHANGES = [1] * 8 + [2] * 8 + [3] * 8  # how many choices each try moves
_REACH = 0.1  # of a number's values, to either side
_RANDOM_DRAWS = 64


class Sampler:
    def __init__(self, space: Space, seed: int) -> None:
        options = space.search.options
        self._space, self._random, self._unvisited = space, random.Random(seed), space.everything()
        self._seen: set[Config] = set()
        self._draws = 0 if options.exhaustive else _RANDOM_DRAWS
        self._tpe = None if options.exhaustive or options.sampler == "random" else Tpe(space, seed)

    def propose(self) -> tuple[Config, Point] | None:
        """None when the space is used up."""
        draws = (self._drawn({}) for _ in range(self._draws))
        for config, point in chain(self._suggestions(), draws, self._unvisited):
            if config and config not in self._seen:
                self._seen.add(config)
                if self._tpe:
                    self._tpe.started(config)
                return config, point
        return None

    def learn(self, finding: Finding) -> None:
        self._seen.add(finding.config)
        if self._tpe:
            self._tpe.learn(finding)

    def _suggestions(self) -> Iterator[tuple[Config | None, Point]]:
        """TPE's choice. It keeps returning to what it knows, so then points ever further from that choice."""
        if self._tpe is None:
            return
        config, point = self._tpe.ask()
        yield config, point
        for changes in _CHANGES:
            moved = self._random.sample(list(point), min(changes, len(point)))
            yield self._drawn(point | {dimension: self._near(dimension, point[dimension]) for dimension in moved})

    def _near(self, dimension: Dimension, value: Any) -> Any:
        """Another value: any name, or a number close by."""
        values, index = dimension.values, dimension.values.index(value)
        reach = math.ceil(len(values) * _REACH) if dimension.ordered else len(values)
        return self._random.choice(values[max(index - reach, 0) : index] + values[index + 1 : index + 1 + reach])

    def _drawn(self, kept: Point) -> tuple[Config | None, Point]:
        return self._space.config(lambda each: kept[each] if each in kept else self._random.choice(each.values))

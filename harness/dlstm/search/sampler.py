"""What a search tries next: always a configuration that is possible and new."""

import math
import random
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from dlstm.search.findings import Finding
from dlstm.search.forecast import Forecast
from dlstm.search.space import Draft, Point, Space
from dlstm.search.tpe import Tpe
from dlstm.spec.dimension import Dimension
from dlstm.spec.records import Config

_CHANGES = [1] * 8 + [2] * 8 + [3] * 8  # how many choices each try moves
_REACH = 0.1  # of a number's values, to either side
_RANDOM_DRAWS = 64
_CANDIDATES = 9, 16, 24  # around TPE's choice, around the best trial, and at random
_RUNNERS_UP = 32  # are candidates again


class Sampler:
    def __init__(self, space: Space, forecast: Forecast, seed: int) -> None:
        options = space.search.options
        self._space, self._random, self._unvisited = space, random.Random(seed), space.everything()
        self._seen: set[Config] = set()
        self._exhaustive = options.exhaustive
        self._tpe = None if options.exhaustive or options.sampler == "random" else Tpe(space, seed)
        self._forecast = forecast if options.sampler == "guided" else None
        self._runners_up: list[Draft] = []

    def propose(self) -> tuple[Config, Point] | None:
        """None when the space is used up."""
        for draft in chain([] if self._exhaustive else self._preferred(), self._unvisited):
            if draft and (config := self._space.config(draft)) not in self._seen:
                self._seen.add(config)
                if self._tpe:
                    self._tpe.started(config)
                return config, draft.point
        return None

    def learn(self, finding: Finding) -> None:
        self._seen.add(finding.config)
        if self._tpe:
            self._tpe.learn(finding)

    def _preferred(self) -> Iterator[Draft | None]:
        # TPE keeps returning to what it knows, so points ever further from its choice follow it.
        suggested = self._around(self._tpe.ask() if self._tpe else None)
        draws = (self._drawn({}) for _ in range(_RANDOM_DRAWS))
        if self._forecast:
            best = self._forecast.best()
            near_best = self._around(best and self._space.at(best.point))
            new = chain(*map(islice, (suggested, near_best, draws), _CANDIDATES))
            yield from self._by_promise(self._forecast, chain(new, self._runners_up))
        yield from chain(suggested, draws)

    def _by_promise(self, forecast: Forecast, candidates: Iterable[Draft | None]) -> Iterator[Draft]:
        """Each is struck off as it is offered, whether or not it turns out to be new."""
        drafts = list(dict.fromkeys(filter(None, candidates)))
        ranked = [drafts[index] for index in (-forecast.promise(drafts)).argsort(kind="stable")] if drafts else []
        for place, draft in enumerate(ranked, 1):
            self._runners_up = ranked[place : place + _RUNNERS_UP]
            yield draft

    def _around(self, centre: Draft | None) -> Iterator[Draft | None]:
        if centre is None:
            return
        yield centre
        for changes in _CHANGES:
            moved = self._random.sample(list(point := centre.point), min(changes, len(point)))
            yield self._drawn(point | {dimension: self._near(dimension, point[dimension]) for dimension in moved})

    def _near(self, dimension: Dimension, value: Any) -> Any:
        """Another value: any name, or a number close by."""
        values, index = dimension.values, dimension.values.index(value)
        reach = math.ceil(len(values) * _REACH) if dimension.ordered else len(values)
        return self._random.choice(values[max(index - reach, 0) : index] + values[index + 1 : index + 1 + reach])

    def _drawn(self, kept: Point) -> Draft | None:
        return self._space.draft(lambda each: kept[each] if each in kept else self._random.choice(each.values))

"""The configurations that a search may propose for one variant of a task."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

from dlstm.spec.architecture import Architecture
from dlstm.spec.dimension import Dimension
from dlstm.spec.records import Config
from dlstm.spec.search import Choose, Search
from dlstm.spec.train import TrainOptions, values_by_option
from dlstm.support.errors import SpecError

Point: TypeAlias = dict[Dimension, Any]

_TUNING_RATES = 3
_TRIALS_IN_TIME = 10_000  # where only `minutes` is given
_MOST_POINTS = 100_000
_COSTS = {"params": Architecture.parameter_count, "flops": Architecture.flops}
_fitted = lru_cache(maxsize=4096)(Architecture.fitted)
_train_options = lru_cache(maxsize=4096)(TrainOptions)


@dataclass(frozen=True)
class Draft:
    """A configuration before its width is fitted, which is the slow part."""

    architecture: Architecture
    budget: int | None
    train: TrainOptions
    point: Point = field(compare=False)  # the choices that led to it; others may lead to the same


@dataclass(frozen=True)
class Space:
    """The `search` section, widened by any lists in the sweep's `params` and `train`."""

    search: Search
    budgets: list[int]
    trains: list[TrainOptions]
    sizes: tuple[int, int]  # of the network's input and of the read-out

    @cached_property
    def _budget(self) -> Dimension:
        return self.search.dimensions.get("params") or Dimension("params", tuple(sorted(self.budgets)))

    @cached_property
    def _train(self) -> Mapping[str, Dimension]:
        listed = {name: Dimension(name, tuple(values)) for name, values in values_by_option(self.trains).items()}
        return {name: self.search.dimensions.get(name, dimension) for name, dimension in listed.items()}

    @cached_property
    def settings(self) -> list[Dimension]:
        """The size and the training options, which every point has."""
        return [self.search.dimensions.get("width", self._budget), *self._train.values()]

    @cached_property
    def points(self) -> int:
        """At least the number of configurations, without going through them."""
        return self.search.points() * math.prod(len(each.values) for each in self.settings if each.name != "width")

    @cached_property
    def most_trials(self) -> int:
        options = self.search.options
        if not options.exhaustive:
            return int(options.trials or _TRIALS_IN_TIME)
        if self.points > _MOST_POINTS:
            problem = f"the space has up to {self.points:,} configurations, and the limit is {_MOST_POINTS:,}."
            raise SpecError("search.trials", options.trials, f"{problem} Give a number, or narrow the space.")
        return len(set(self.everything()))

    def draft(self, choose: Choose) -> Draft | None:
        """What `choose` leads to, or None if that is impossible."""
        return self._visit(choose)[0]

    def at(self, search_point: str) -> Draft:
        """The reverse of `point_text`."""
        values = json.loads(search_point)
        draft = self.draft(lambda dimension: values[dimension.name])
        assert draft is not None
        return draft

    def everything(self) -> Iterator[Draft]:
        """Each point in turn, as on an odometer whose later wheels depend on the earlier ones."""
        fixed: Point = {}
        while True:
            draft, point = self._visit(lambda dimension: fixed.get(dimension, dimension.values[0]))
            if draft:
                yield draft
            turnable = [dimension for dimension, value in point.items() if value != dimension.values[-1]]
            if not turnable:
                return
            wheel, wheels = turnable[-1], list(point)
            fixed.clear()
            fixed.update({dimension: point[dimension] for dimension in wheels[: wheels.index(wheel)]})
            fixed[wheel] = wheel.values[wheel.values.index(point[wheel]) + 1]

    def config(self, draft: Draft) -> Config:
        return Config(self._sized(draft.architecture, draft.budget), draft.train)

    def cost(self, config: Config) -> int:
        """What the search keeps low beside the error. Without a `cost`, every configuration's is the same."""
        measure = self.search.options.cost
        return _COSTS[measure](config.architecture, *self.sizes) if measure else 0

    def extremes(self) -> list[Config]:
        train = max(self.trains, key=lambda train: train.batch_size)
        budget = self._chosen_budget(lambda dimension: dimension.values[-1])
        return [Config(self._sized(each, budget), train) for each in self.search.extremes()]

    def tuning_rates(self) -> list[float]:
        """What a listed architecture picks its learning rate from. Empty if the search does not tune it."""
        searched = self.search.dimensions.get("learning_rate")
        if searched is None or len(rates := searched.values) == 1:
            return []
        if not searched.from_range:
            return list(rates)
        # The middle of each equal part: no rate in the range is then far from one of these.
        return sorted({rates[(2 * part + 1) * len(rates) // (2 * _TUNING_RATES)] for part in range(_TUNING_RATES)})

    def _visit(self, choose: Choose) -> tuple[Draft | None, Point]:
        point: Point = {}

        def recorded(dimension: Dimension) -> Any:
            return point.setdefault(dimension, choose(dimension)) if len(dimension.values) > 1 else dimension.values[0]

        if (architecture := self.search.architecture(recorded)) is None:
            return None, point
        train = _train_options(**{name: recorded(dimension) for name, dimension in self._train.items()})
        return Draft(architecture, self._chosen_budget(recorded), train, point), point

    def _chosen_budget(self, choose: Choose) -> int | None:
        return None if "width" in self.search.dimensions else choose(self._budget)

    def _sized(self, architecture: Architecture, budget: int | None) -> Architecture:
        return architecture if budget is None else _fitted(architecture, budget, *self.sizes)


def point_text(point: Point) -> str:
    """As in the column `search_point`."""
    return json.dumps({dimension.name: value for dimension, value in point.items()})

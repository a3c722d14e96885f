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

Point: TypeAlias = dict[Dimension, Any]  # without the dimensions that have only one value

MOST_EXHAUSTIVE_POINTS = 100_000
_TUNING_RATES = 3
_DEFAULT_TRIALS = 10_000  # where only `minutes` is given
_COSTS = {"params": Architecture.parameter_count, "flops": Architecture.flops}
_cached_fitted = lru_cache(maxsize=4096)(Architecture.fitted)
_cached_train_options = lru_cache(maxsize=4096)(TrainOptions)


@dataclass(frozen=True)
class Candidate:
    """A configuration before its width is fitted, which is the slow part."""

    architecture: Architecture
    budget: int | None  # the parameters to fit the width to; None if the width itself is searched
    train: TrainOptions
    point: Point = field(compare=False)  # other points may give the same candidate


@dataclass(frozen=True)
class Space:
    """The `search` section, widened by any lists in the sweep's `params` and `train`.

    Which dimensions apply depends on the values of earlier ones: more layers have more blocks. So a point is chosen by
    a function that is asked for one dimension's value at a time.
    """

    search: Search
    budgets: list[int]
    trains: list[TrainOptions]
    sizes: tuple[int, int]  # of the network's input and of the read-out

    @cached_property
    def settings(self) -> list[Dimension]:
        """The dimensions that apply at every point: the size, and then the training options."""
        size = self.search.dimensions.get("width", self._budget_dimension)
        return [size, *self._train_dimensions.values()]

    @cached_property
    def point_count(self) -> int:
        """The number of points, without going through them. There are at most as many configurations."""
        # The architectures' count includes the width.
        counts = [len(dimension.values) for dimension in self.settings if dimension.name != "width"]
        return self.search.point_count() * math.prod(counts)

    @cached_property
    def most_trials(self) -> int:
        """The most trials that the search may run. Refuses `trials: all` for a space that is too large."""
        options = self.search.options
        if not options.exhaustive:
            return int(options.trials or _DEFAULT_TRIALS)
        if self.point_count > MOST_EXHAUSTIVE_POINTS:
            size = f"up to {self.point_count:,}" if self.point_count < 10**15 else "countless"
            problem = f"the space has {size} configurations, and the limit is {MOST_EXHAUSTIVE_POINTS:,}."
            raise SpecError("search.trials", options.trials, f"{problem} Give a number, or narrow the space.")
        return len(set(self.all_candidates()))

    def candidate(self, choose: Choose) -> Candidate | None:
        """The candidate with the value `choose(dimension)` in each dimension, or None if that is impossible."""
        candidate, _ = self._visit(choose)
        return candidate

    def at(self, search_point: str) -> Candidate:
        """The candidate at a point that `point_text` wrote. Raises LookupError if the point is not in this space."""
        values = json.loads(search_point)
        candidate = self.candidate(lambda dimension: dimension.values[dimension.index(values[dimension.name])])
        if candidate is None:
            raise LookupError(search_point)
        return candidate

    def all_candidates(self) -> Iterator[Candidate]:
        """The candidate at every possible point, in lexicographic order: the last dimension changes fastest."""
        prefix: Point | None = {}
        while prefix is not None:
            candidate, point = self._first_with(prefix)
            if candidate is not None:
                yield candidate
            elif not self.search.has_possible_point(point):
                # Skip this family and depth at once: it may have too many patterns to go through.
                point = {each: value for each, value in point.items() if each.name in ("family", "layers")}
            prefix = _next_prefix(point)

    def config(self, candidate: Candidate) -> Config:
        """A candidate with its width fitted."""
        return Config(self._fit_width(candidate.architecture, candidate.budget), candidate.train)

    def cost(self, config: Config) -> int:
        """What the search keeps low beside the objective value. Without a `cost`, it is 0 for every configuration."""
        measure = self.search.options.cost
        return _COSTS[measure](config.architecture, *self.sizes) if measure else 0

    def extremes(self) -> list[Config]:
        """The configurations that need the most memory or lookahead: the largest of each shape."""
        train = max(self.trains, key=lambda train: train.batch_size)
        budget = self._choose_budget(lambda dimension: dimension.largest)
        return [Config(self._fit_width(architecture, budget), train) for architecture in self.search.extremes]

    def tuning_rates(self) -> list[float]:
        """The learning rates that a listed architecture picks from. Empty if the search does not tune the rate."""
        dimension = self.search.dimensions.get("learning_rate")
        if dimension is None or len(dimension.values) == 1:
            return []
        rates = dimension.values
        if not dimension.from_range:
            return list(rates)
        # The middle of each equal part: no rate in the range is then far from one of these.
        return sorted({rates[(2 * part + 1) * len(rates) // (2 * _TUNING_RATES)] for part in range(_TUNING_RATES)})

    @cached_property
    def _budget_dimension(self) -> Dimension:
        return self.search.dimensions.get("params", Dimension("params", tuple(sorted(self.budgets))))

    @cached_property
    def _train_dimensions(self) -> Mapping[str, Dimension]:
        return {
            name: self.search.dimensions.get(name, Dimension(name, tuple(values)))
            for name, values in values_by_option(self.trains).items()
        }

    def _first_with(self, prefix: Point) -> tuple[Candidate | None, Point]:
        return self._visit(lambda dimension: prefix.get(dimension, dimension.values[0]))

    def _visit(self, choose: Choose) -> tuple[Candidate | None, Point]:
        """The candidate that `choose` leads to, and its point. An impossible point ends with the architecture."""
        point: Point = {}

        def choose_and_record(dimension: Dimension) -> Any:
            if len(dimension.values) == 1:
                return dimension.values[0]
            point[dimension] = choose(dimension)
            return point[dimension]

        architecture = self.search.architecture(choose_and_record)
        if architecture is None:
            return None, point
        options = {name: choose_and_record(dimension) for name, dimension in self._train_dimensions.items()}
        budget = self._choose_budget(choose_and_record)
        return Candidate(architecture, budget, _cached_train_options(**options), point), point

    def _choose_budget(self, choose: Choose) -> int | None:
        return None if "width" in self.search.dimensions else choose(self._budget_dimension)

    def _fit_width(self, architecture: Architecture, budget: int | None) -> Architecture:
        return architecture if budget is None else _cached_fitted(architecture, budget, *self.sizes)


def point_text(point: Point) -> str:
    """A point as the column `search_point` holds it."""
    return json.dumps({dimension.name: value for dimension, value in point.items()})


def _next_prefix(point: Point) -> Point | None:
    """How the next point starts: the last dimension that has a further value takes it. None after the last point."""
    prefix = dict(point)
    while prefix:
        dimension, value = prefix.popitem()
        if value != dimension.values[-1]:
            prefix[dimension] = dimension.values[dimension.index(value) + 1]
            return prefix
    return None

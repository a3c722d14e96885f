"""The configurations that a search may propose for one variant of a task."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

from dlstm.spec.architecture import Architecture
from dlstm.spec.dimension import Dimension
from dlstm.spec.search import Choose, Search
from dlstm.spec.train import TrainOptions
from dlstm.training.records import Config

Point: TypeAlias = dict[Dimension, Any]

_TUNING_RATES = 3
_fitted = lru_cache(maxsize=4096)(Architecture.fitted)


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
        options = {name: {vars(train)[name] for train in self.trains} for name in vars(self.trains[0])}
        dimensions = {name: Dimension(name, tuple(sorted(values))) for name, values in options.items()}
        return {name: self.search.dimensions.get(name, dimension) for name, dimension in dimensions.items()}

    def config(self, choose: Choose) -> tuple[Config | None, Point]:
        """The configuration that `choose` leads to, if there is one, and the choices that were made."""
        point: Point = {}

        def recorded(dimension: Dimension) -> Any:
            return point.setdefault(dimension, choose(dimension)) if len(dimension.values) > 1 else dimension.values[0]

        if (architecture := self.search.architecture(recorded)) is None:
            return None, point
        train = replace(self.trains[0], **{name: recorded(dimension) for name, dimension in self._train.items()})
        return Config(self._sized(architecture, recorded), train), point

    def everything(self) -> Iterator[tuple[Config | None, Point]]:
        """Each point in turn, like an odometer whose later wheels depend on the earlier ones."""
        fixed: Point = {}
        while True:
            config, point = self.config(lambda dimension: fixed.get(dimension, dimension.values[0]))
            yield config, point
            turnable = [dimension for dimension, value in point.items() if value != dimension.values[-1]]
            if not turnable:
                return
            wheel, wheels = turnable[-1], list(point)
            fixed.clear()
            fixed.update({dimension: point[dimension] for dimension in wheels[: wheels.index(wheel)]})
            fixed[wheel] = wheel.values[wheel.values.index(point[wheel]) + 1]

    def extremes(self) -> list[Config]:
        train = max(self.trains, key=lambda train: train.batch_size)
        return [Config(self._sized(each, lambda d: d.values[-1]), train) for each in self.search.extremes()]

    def tuning_rates(self) -> list[float]:
        """What a listed architecture picks its learning rate from. Empty if the search does not tune it."""
        searched = self.search.dimensions.get("learning_rate")
        if searched is None or len(rates := searched.values) == 1:
            return []
        if not searched.from_range:
            return list(rates)
        # The middle of each equal part: no rate in the range is then far from one of these.
        return sorted({rates[(2 * part + 1) * len(rates) // (2 * _TUNING_RATES)] for part in range(_TUNING_RATES)})

    def _sized(self, architecture: Architecture, choose: Choose) -> Architecture:
        if "width" in self.search.dimensions:
            return architecture
        return _fitted(architecture, choose(self._budget), *self.sizes)

"""What a search learns from a trial, and which of its trials are the best."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

from dlstm.spec.ranking import on_pareto_front
from dlstm.spec.records import Config

Curve: TypeAlias = Mapping[int, float]  # objective values by epoch, from 1

_BEST_KEPT = 16
_LATEST_KEPT = 48


class Observation(NamedTuple):
    """What one trial has shown so far."""

    config: Config
    point: str  # as in the column `search_point`
    status: str  # as in the column `status`, or "running"
    value: float  # the objective value of its best epoch; infinite if it diverged or failed
    epochs: int
    cost: int  # 0 if the search has no `cost`

    @property
    def rank_key(self) -> tuple[float, float]:
        """A sort key: complete trials come first, then pruned ones by how far they came, then the rest."""
        if self.status == "complete":
            return -math.inf, self.value
        if self.status == "pruned":
            return -self.epochs, self.value
        return 0, self.value


def epoch_at(percent: int, config: Config) -> int:
    """The first epoch by whose end `percent` of a trial is done."""
    return math.ceil(percent * config.train.epochs / 100)


def best_value_by(epoch: int, curve: Curve) -> float:
    """The least objective value up to and including `epoch`."""
    return min((value for each, value in curve.items() if each <= epoch), default=math.inf)


def best_first(observations: Iterable[Observation]) -> Iterator[Observation]:
    """The Pareto front of rank and cost, then the front of the rest, and so on. With equal costs, simply by rank."""
    rest = sorted(observations, key=lambda observation: (observation.rank_key, observation.cost))
    while rest:
        marked = list(zip(rest, on_pareto_front(observation.cost for observation in rest), strict=True))
        yield from _spread_out([observation for observation, on_front in marked if on_front])
        rest = [observation for observation, on_front in marked if not on_front]


def best_and_latest(history: Sequence[Observation]) -> list[Observation]:
    """The part of a long history that a model keeps, in order. Its time for a trial would otherwise grow for ever."""
    best = set(islice(best_first(history), _BEST_KEPT))
    older, latest = history[:-_LATEST_KEPT], history[-_LATEST_KEPT:]
    return [observation for observation in older if observation in best] + list(latest)


def _spread_out(front: list[Observation]) -> Iterator[Observation]:
    """The best score, the least cost, and then the middle of each gap, so that any first few cover the front."""
    yield front[0]
    if len(front) > 1:
        yield front[-1]
    gaps = deque([(0, len(front) - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            yield front[middle]
            gaps.extend([(low, middle), (middle, high)])

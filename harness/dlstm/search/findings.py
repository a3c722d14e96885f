"""What a search learns from a trial, and which of its trials are the best."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from dlstm.spec.records import Config

Curve = Mapping[int, float]  # by epoch

_BEST_KEPT, _LATEST_KEPT = 16, 48


class Finding(NamedTuple):
    config: Config
    point: str  # as in the column `search_point`
    status: str
    badness: float  # of its best epoch; infinite if it diverged or failed
    epochs: int
    cost: int

    @property
    def standing(self) -> tuple[float, float]:
        """Lower is better: complete trials by their score, and then pruned ones by how far they came."""
        return {"complete": -math.inf, "pruned": -self.epochs}.get(self.status, 0), self.badness


def epoch_at(percent: int, config: Config) -> int:
    """The first by whose end that share of a trial is done."""
    return math.ceil(percent * config.train.epochs / 100)


def least_by(epoch: int, curve: Curve) -> float:
    return min((badness for each, badness in curve.items() if each <= epoch), default=math.inf)


def best_first(findings: Iterable[Finding]) -> Iterator[Finding]:
    """By standing, if all cost the same. Otherwise those that nothing cheaper beats, then the same of the rest."""
    rest = sorted(findings, key=lambda finding: (finding.standing, finding.cost))
    while rest:
        front: list[Finding] = []
        beaten: list[Finding] = []
        for finding in rest:
            (beaten if front and front[-1].cost <= finding.cost else front).append(finding)
        yield from _spread(front)
        rest = beaten


def worth_keeping(history: Sequence[Finding]) -> list[Finding]:
    """The best and the latest, in their order. A model's time for a trial would otherwise grow without end."""
    best = set(islice(best_first(history), _BEST_KEPT))
    return [*(each for each in history[:-_LATEST_KEPT] if each in best), *history[-_LATEST_KEPT:]]


def _spread(front: list[Finding]) -> Iterator[Finding]:
    """The best score, the least cost, and then the middle of each gap, so that any first few cover the front."""
    yield front[0]
    gaps = [(0, len(front) - 1)]
    yield from front[1:][-1:]
    for low, high in gaps:
        if high - low > 1:
            yield front[middle := (low + high) // 2]
            gaps += [(low, middle), (middle, high)]

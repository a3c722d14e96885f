"""Searches that look their trials up in an exhaustive sweep instead of training them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from joblib import Parallel, delayed

from dlstm.search.space import Space
from dlstm.search.study import Study
from dlstm.spec.records import Config
from dlstm.spec.search import SearchOptions, Strategy

BASELINE = Strategy("random", "none")


class Recording(NamedTuple):
    """One configuration, trained in full."""

    status: str
    curve: Sequence[float]  # the validation score of each epoch
    steps_an_epoch: int


class Replayed(NamedTuple):
    config: Config
    status: str
    curve: Sequence[float]


class Repeat(NamedTuple):
    """One search, until it completes a trial that is among the best or has tried everything."""

    trials: int
    steps: int
    found: bool
    regrets: list[tuple[int, float]]  # the steps after which the regret fell, and to what


@dataclass(frozen=True)
class Table:
    label: str
    metric: str
    maximize: bool
    space: Space
    recordings: Mapping[Config, Recording]

    @cached_property
    def best_score(self) -> float:
        return self._best_of(self._best_of(curve) for curve in self._complete_curves)

    def regret(self, curve: Sequence[float]) -> float:
        return abs(self._best_of(curve) - self.best_score)

    def top_regrets(self, percent: float) -> list[float]:
        """Of the best `percent` of the configurations: at least one, and all that tie with the last."""
        regrets = sorted(map(self.regret, self._complete_curves))
        last = regrets[: max(math.floor(len(self.recordings) * percent / 100), 1)][-1]
        return [regret for regret in regrets if regret <= last]

    def uniform_steps(self, percent: float) -> float:
        """The mean steps that it takes to meet one of the best, with the table shuffled and no pruning."""
        goal, top, others = self.top_regrets(percent)[-1], list[int](), list[int]()
        for status, curve, steps_an_epoch in self.recordings.values():
            is_top = status == "complete" and self.regret(curve) <= goal
            (top if is_top else others).append(len(curve) * steps_an_epoch)
        # Each of the others comes before all of the best with a chance of one in len(top) + 1.
        return sum(others) / (len(top) + 1) + sum(top) / len(top)

    @property
    def _complete_curves(self) -> list[Sequence[float]]:
        return [each.curve for each in self.recordings.values() if each.status == "complete"]

    def _best_of(self, scores: Iterable[float]) -> float:
        return max(scores) if self.maximize else min(scores)


class Comparison(NamedTuple):
    table: Table
    percent: float
    repeats: Mapping[Strategy, list[Repeat]]


def replayed_trials(table: Table, strategy: Strategy, seed: int) -> Iterator[Replayed]:
    """The trials that a live sweep with one worker would run, in order."""
    options = SearchOptions(len(table.recordings), sampler=strategy.sampler, pruner=strategy.pruner, seed=seed)
    study = Study(replace(table.space, search=replace(table.space.search, options=options)), table.maximize)
    queued = study.propose()
    while config := queued:
        queued = study.propose()  # a worker has its next trial at hand
        status, curve, _ = table.recordings[config]
        for epoch, score in enumerate(curve[:-1], 1):  # a trial's last epoch is its end, with nothing left to prune
            if study.should_prune(config, epoch, score):
                status, curve = "pruned", curve[:epoch]
                break
        study.finish(config, status, dict(enumerate(curve, 1)))
        yield Replayed(config, status, curve)


def compare(table: Table, strategies: Iterable[Strategy], repeats: int, percent: float, workers: int) -> Comparison:
    """Random search and each strategy, with the sampler's seeds 0, 1, ... The number of `workers` changes nothing."""
    compared = list(dict.fromkeys([BASELINE, *strategies]))
    shares = [range(repeats * n // workers, repeats * (n + 1) // workers) for n in range(workers)]
    with Parallel(workers) as parallel:
        parts = {
            each: parallel(delayed(_repeats)(table, each, seeds, percent) for seeds in shares) for each in compared
        }
    return Comparison(table, percent, {strategy: list(chain(*some)) for strategy, some in parts.items()})


def _repeats(table: Table, strategy: Strategy, seeds: Iterable[int], percent: float) -> list[Repeat]:
    goal = table.top_regrets(percent)[-1]
    return [_until(goal, table, replayed_trials(table, strategy, seed)) for seed in seeds]


def _until(goal: float, table: Table, trials: Iterable[Replayed]) -> Repeat:
    count, steps, least, regrets = 0, 0, math.inf, []
    for config, status, curve in trials:
        count, steps = count + 1, steps + len(curve) * table.recordings[config].steps_an_epoch
        if status == "complete" and table.regret(curve) < least:
            regrets.append((steps, least := table.regret(curve)))
            if least <= goal:
                break
    return Repeat(count, steps, least <= goal, regrets)

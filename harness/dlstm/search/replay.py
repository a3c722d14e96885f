"""Searches that look their trials up in an exhaustive sweep instead of training them.

A trial's *regret* is the distance from its best validation score to the best of the whole sweep. A *step* is one batch
of training, and measures what a search would have cost.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from dlstm.search.space import Space
from dlstm.search.study import Study
from dlstm.spec.records import Config
from dlstm.spec.search import SearchOptions, Strategy


class Recording(NamedTuple):
    """How one configuration did when it was trained in full."""

    status: str
    scores: Sequence[float]  # on validation, in each epoch
    steps_per_epoch: int


class ReplayedTrial(NamedTuple):
    """One trial of a replayed search. If it was pruned, its scores end there."""

    config: Config
    status: str
    scores: Sequence[float]


class ReplayedSearch(NamedTuple):
    """One search, until it completed one of the best trials or had tried everything."""

    trials: int
    steps: int
    found: bool
    regrets: list[tuple[int, float]]  # the steps after which the least regret fell, and to what


@dataclass(frozen=True)
class RecordedSweep:
    """Every configuration of one variant's space, with how it did."""

    label: str
    metric: str
    maximize: bool
    space: Space
    recordings: Mapping[Config, Recording]

    @cached_property
    def best_score(self) -> float:
        """The best validation score of any complete trial."""
        return self._best_of(self._best_of(scores) for scores in self._complete_scores())

    def regret(self, scores: Sequence[float]) -> float:
        """The regret of a trial with these scores."""
        return abs(self._best_of(scores) - self.best_score)

    def top_regrets(self, percent: float) -> list[float]:
        """The regrets of the best `percent` of the configurations, ascending: at least one, and all that tie."""
        regrets = sorted(self.regret(scores) for scores in self._complete_scores())
        count = max(math.floor(len(self.recordings) * percent / 100), 1)
        worst = max(regrets[:count])
        return [regret for regret in regrets if regret <= worst]

    def goal(self, percent: float) -> float:
        """The greatest regret that is among the best `percent`."""
        return self.top_regrets(percent)[-1]

    def shuffled_steps(self, percent: float) -> float:
        """The mean steps to complete one of the best `percent`, in a shuffled order and with no pruning."""
        goal = self.goal(percent)
        top_steps, other_steps = [], []
        for status, scores, steps_per_epoch in self.recordings.values():
            if status == "complete" and self.regret(scores) <= goal:
                top_steps.append(len(scores) * steps_per_epoch)
            else:
                other_steps.append(len(scores) * steps_per_epoch)
        # Each of the others comes before all of the best with a chance of one in len(top_steps) + 1.
        return sum(other_steps) / (len(top_steps) + 1) + sum(top_steps) / len(top_steps)

    def _complete_scores(self) -> list[Sequence[float]]:
        return [recording.scores for recording in self.recordings.values() if recording.status == "complete"]

    def _best_of(self, scores: Iterable[float]) -> float:
        return max(scores) if self.maximize else min(scores)


def replay_study(study: Study, recordings: Mapping[Config, Recording]) -> Iterator[ReplayedTrial]:
    """The trials that a live sweep with one worker would run for `study`, in order, until the space is used up."""
    config = study.propose()
    while config is not None:
        next_config = study.propose()  # a worker is given its next trial before the current one ends
        status, scores, _ = recordings[config]
        for epoch, score in enumerate(scores[:-1], 1):  # after the last epoch there is nothing left to prune
            if study.should_prune(config, epoch, score):
                status = "pruned"
                scores = scores[:epoch]
                break
        study.finish(config, status, dict(enumerate(scores, 1)))
        yield ReplayedTrial(config, status, scores)
        config = next_config


def replay_trials(recorded: RecordedSweep, strategy: Strategy, seed: int) -> Iterator[ReplayedTrial]:
    """The trials of one search for the score alone."""
    options = SearchOptions(len(recorded.recordings), sampler=strategy.sampler, pruner=strategy.pruner, seed=seed)
    space = replace(recorded.space, search=replace(recorded.space.search, options=options))
    return replay_study(Study(space, recorded.maximize), recorded.recordings)


def replay_searches(
    recorded: RecordedSweep, strategy: Strategy, seeds: Iterable[int], percent: float
) -> list[ReplayedSearch]:
    """One search for each seed. Each ends when it completes one of the best `percent` of the configurations."""
    goal = recorded.goal(percent)
    return [_search_until(goal, recorded, replay_trials(recorded, strategy, seed)) for seed in seeds]


def _search_until(goal: float, recorded: RecordedSweep, trials: Iterable[ReplayedTrial]) -> ReplayedSearch:
    count = 0
    steps = 0
    least_regret = math.inf
    regrets = []
    for config, status, scores in trials:
        count += 1
        steps += len(scores) * recorded.recordings[config].steps_per_epoch
        if status == "complete" and recorded.regret(scores) < least_regret:
            least_regret = recorded.regret(scores)
            regrets.append((steps, least_regret))
            if least_regret <= goal:
                break
    return ReplayedSearch(count, steps, least_regret <= goal, regrets)

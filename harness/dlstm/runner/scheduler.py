"""What to train next for one variant of a task. It follows from the finished rows alone, so resuming is free.

The order: learning rates for the listed architectures, the search, the listed architectures, the finalists.
The first two use one seed, and the last two fresh ones.
"""

import time
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dlstm.results.reader import config_of
from dlstm.runner.budget import Budget
from dlstm.runner.plan import Variant
from dlstm.spec.ranking import sort_key
from dlstm.spec.records import Config, Epoch, Origin, TrialResult, TrialSpec

SEARCH_SEED = 0
_SEARCH_ROUNDS = 4


class Entry(NamedTuple):
    config: Config
    seed: int
    origin: Origin


class TrialScheduler:
    def __init__(
        self, variant: Variant, seeds: int, rows: Sequence[Mapping[str, Any]], curves: Mapping[int, Mapping[int, float]]
    ) -> None:
        """`rows` are the variant's finished trials, and `curves` their validation scores by trial and epoch."""
        self.variant, self._seeds = variant, range(SEARCH_SEED + 1, SEARCH_SEED + 1 + seeds)
        self._maximize = variant.data.objective.maximize
        self._tuned = {
            config_of(row): _earned(row["status"], row["valid_score"]) for row in rows if row["origin"] == "tuning"
        }
        self._taken = {(config_of(row), row["seed"]) for row in rows if row["origin"] != "search"}
        self._queued: dict[Origin, deque[Entry]] = {"tuning": deque(), "listed": deque(), "finalist": deque()}
        self._running: Counter[Origin] = Counter()
        self._counts = variant.trial_counts(seeds)
        self._unopened: list[Origin] = ["listed", "finalist"]

        searched = [row for row in rows if row["origin"] == "search"]
        minutes = variant.space.search.options.minutes if variant.space else None
        times = [(row["started_at"].timestamp(), row["train_seconds"]) for row in searched]
        self._budget = Budget(self._counts["search"], minutes, times)
        self._study = None
        if variant.space:
            from dlstm.search.study import Study  # Optuna and SciPy would hold up a sweep without a search

            self._study = Study(variant.space, self._maximize, len(searched))
            for row in searched:
                self._study.learn(config_of(row), row["search_point"], row["status"], curves.get(row["trial"], {}))
        if self._counts["tuning"]:
            self._queue("tuning", [c for listed in variant.listed for c in variant.at_each_rate(listed)], [SEARCH_SEED])
        self._open_stages()

    def remaining(self) -> dict[Origin, int]:
        """The most trials that are still to end, by origin."""
        waiting = {origin: len(queue) for origin, queue in self._queued.items()}
        waiting |= {origin: self._counts[origin] for origin in self._unopened}
        waiting["search"] = self._budget.left
        return {origin: count + self._running[origin] for origin, count in waiting.items()}

    def next_entry(self, workers: int) -> Entry | None:
        """None means nothing for now: more may follow from the trials that are running."""
        entry = self._pop("tuning") or self._propose(workers) or self._pop("listed") or self._pop("finalist")
        if entry:
            self._running[entry.origin] += 1
        return entry

    def should_prune(self, job: TrialSpec, epoch: Epoch) -> bool:
        if job.origin != "search" or self._study is None:
            return False
        return self._study.should_prune(job.config, epoch.epoch, epoch.valid_score)

    def finish(self, job: TrialSpec, outcome: TrialResult) -> str | None:
        """Note a trial's end. For a search trial, returns its `search_point`."""
        point = None
        if job.origin == "tuning":
            self._tuned[job.config] = _earned(outcome.status, outcome.best.valid_score if outcome.best else None)
        elif job.origin == "search" and self._study:
            self._budget.finish(time.time() - outcome.seconds, sum(epoch.seconds for epoch in outcome.epochs))
            scores = {epoch.epoch: epoch.valid_score for epoch in outcome.epochs}
            point = self._study.finish(job.config, outcome.status, scores)
        self._running[job.origin] -= 1
        self._open_stages()
        return point

    def _pop(self, origin: Origin) -> Entry | None:
        return self._queued[origin].popleft() if self._queued[origin] else None

    def _propose(self, workers: int) -> Entry | None:
        # A GPU has room for most of a search at once, which would leave the sampler nothing to learn from.
        at_once = max(workers, (self._budget.started + self._budget.left) // _SEARCH_ROUNDS)
        if not (self._study and self._budget.left) or self._running["search"] >= at_once:
            return None
        if (config := self._study.propose()) is None:
            self._budget.close()
            self._open_stages()
            return None
        self._budget.started += 1
        return Entry(config, SEARCH_SEED, "search")

    def _open_stages(self) -> None:
        """Queue the listed architectures once they have their learning rates, and then the search's finalists."""
        if "listed" in self._unopened and not self.remaining()["tuning"]:
            self._unopened.remove("listed")
            self._queue("listed", map(self._at_best_rate, self.variant.listed), self._seeds)
        if self._unopened == ["finalist"] and not self.remaining()["search"]:
            self._unopened.clear()
            self._queue("finalist", self._study.finalists() if self._study else [], self._seeds)

    def _queue(self, origin: Origin, configs: Iterable[Config], seeds: Iterable[int]) -> None:
        configs = list(configs)
        # Seed by seed, so that a sweep that is cut short has something on every architecture.
        for config, seed in ((config, seed) for seed in seeds for config in configs):
            if (config, seed) not in self._taken:
                self._taken.add((config, seed))
                self._queued[origin].append(Entry(config, seed, origin))

    def _at_best_rate(self, listed: Config) -> Config:
        return min(self.variant.at_each_rate(listed), key=lambda each: sort_key(self._tuned.get(each), self._maximize))


def _earned(status: str, score: float | None) -> float | None:
    """Only a trial that ran to its end can be chosen."""
    return score if status == "complete" else None

"""What to train next for one variant of a task. It follows from the finished rows alone, so resuming is free.

The order: learning rates for the listed architectures, the search, the listed architectures, the finalists.
The first two use one seed, and the last two fresh ones.
"""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dlstm.search.plan import Variant
from dlstm.search.rows import config_of
from dlstm.search.study import Study
from dlstm.spec.ranking import badness
from dlstm.training.records import Config, Epoch, Job, Origin, Outcome

SEARCH_SEED = 0
_SEARCH_ROUNDS = 4


class Entry(NamedTuple):
    config: Config
    seed: int
    origin: Origin


class Agenda:
    def __init__(
        self, variant: Variant, seeds: int, rows: Sequence[Mapping[str, Any]], curves: Mapping[int, Mapping[int, float]]
    ) -> None:
        """`rows` are the variant's finished trials, and `curves` their validation scores by trial and epoch."""
        self.variant, self._seeds = variant, range(SEARCH_SEED + 1, SEARCH_SEED + 1 + seeds)
        self._maximize = variant.data.objective.maximize
        self._scores = {
            Entry(config_of(row), row["seed"], row["origin"]): _earned(row["status"], row["valid_score"])
            for row in rows
        }
        self._taken = {(entry.config, entry.seed) for entry in self._scores if entry.origin != "search"}
        self._queued: dict[Origin, deque[Entry]] = {"tuning": deque(), "listed": deque(), "finalist": deque()}
        self._running: Counter[Origin] = Counter()
        self._budget = variant.trial_counts(seeds)
        self._unopened: list[Origin] = ["listed", "finalist"]

        self._study, self._proposals_left = None, 0
        if variant.space:
            searched = [row for row in rows if row["origin"] == "search"]
            self._study = Study(variant.space, self._maximize, len(searched))
            self._proposals_left = max(self._budget["search"] - len(searched), 0)
            for row in searched:
                self._study.restore(
                    row["search_point"], row["status"], row["valid_score"], curves.get(row["trial"], {})
                )
        if self._budget["tuning"]:
            self._queue("tuning", [c for listed in variant.listed for c in variant.at_each_rate(listed)], [SEARCH_SEED])
        self._open_stages()

    def remaining(self) -> dict[Origin, int]:
        """The most trials that are still to end, by origin."""
        waiting = {origin: len(queue) for origin, queue in self._queued.items()}
        waiting |= {origin: self._budget[origin] for origin in self._unopened}
        waiting["search"] = self._proposals_left
        return {origin: count + self._running[origin] for origin, count in waiting.items()}

    def next_entry(self, workers: int) -> Entry | None:
        """None means nothing for now: more may follow from the trials that are running."""
        entry = self._pop("tuning") or self._propose(workers) or self._pop("listed") or self._pop("finalist")
        if entry:
            self._running[entry.origin] += 1
        return entry

    def should_prune(self, job: Job, epoch: Epoch) -> bool:
        if job.origin != "search" or self._study is None:
            return False
        return self._study.should_prune(job.config, epoch.epoch, epoch.valid_score)

    def finish(self, job: Job, outcome: Outcome) -> str | None:
        """Note a trial's end. For a search trial, returns its `search_point`."""
        score = outcome.best.valid_score if outcome.best else None
        self._scores[Entry(job.config, job.seed, job.origin)] = _earned(outcome.status, score)
        self._running[job.origin] -= 1
        self._open_stages()
        if job.origin != "search" or self._study is None:
            return None
        return self._study.finish(job.config, outcome.status, score)

    def _pop(self, origin: Origin) -> Entry | None:
        return self._queued[origin].popleft() if self._queued[origin] else None

    def _propose(self, workers: int) -> Entry | None:
        # A GPU has room for most of a search at once, which would leave TPE nothing to learn from.
        at_once = max(workers, self._budget["search"] // _SEARCH_ROUNDS)
        if not (self._study and self._proposals_left) or self._running["search"] >= at_once:
            return None
        config = self._study.propose()
        self._proposals_left = self._proposals_left - 1 if config else 0
        if config is None:
            self._open_stages()
        return config and Entry(config, SEARCH_SEED, "search")

    def _open_stages(self) -> None:
        """Queue the listed architectures once they have their learning rates, and then the search's finalists."""
        if "listed" in self._unopened and not self.remaining()["tuning"]:
            self._unopened.remove("listed")
            self._queue("listed", map(self._at_best_rate, self.variant.listed), self._seeds)
        if self._unopened == ["finalist"] and not self.remaining()["search"]:
            self._unopened.clear()
            self._queue("finalist", self._finalists(), self._seeds)

    def _queue(self, origin: Origin, configs: Iterable[Config], seeds: Iterable[int]) -> None:
        configs = list(configs)
        # Seed by seed, so that a sweep that is cut short has something on every architecture.
        for config, seed in ((config, seed) for seed in seeds for config in configs):
            if (config, seed) not in self._taken:
                self._taken.add((config, seed))
                self._queued[origin].append(Entry(config, seed, origin))

    def _at_best_rate(self, listed: Config) -> Config:
        return min(self.variant.at_each_rate(listed), key=lambda c: self._badness(Entry(c, SEARCH_SEED, "tuning")))

    def _finalists(self) -> list[Config]:
        """The best architectures of the search, each with its best training options."""
        if self.variant.space is None:
            return []
        best: dict[object, Config] = {}
        searched = [entry for entry, score in self._scores.items() if entry.origin == "search" and score is not None]
        for entry in sorted(searched, key=lambda entry: (self._badness(entry), self.variant.config_id(entry.config))):
            best.setdefault(entry.config.architecture, entry.config)
        return list(best.values())[: self.variant.space.search.options.finalists]

    def _badness(self, entry: Entry) -> float:
        return badness(self._scores.get(entry), self._maximize)


def _earned(status: str, score: float | None) -> float | None:
    """Only a trial that ran to its end can be chosen."""
    return score if status == "complete" else None

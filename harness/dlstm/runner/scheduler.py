"""What to train next for one variant of a task, and when to stop a trial.

There are four stages, one for each origin, and trials are handed out in this order:

1. `tuning`: each listed architecture at a few learning rates, if the search tries several.
2. `search`: the configurations that the search proposes.
3. `listed`: each listed architecture at its best rate. This stage opens when tuning has ended.
4. `finalist`: the search's best architectures. This stage opens when tuning and the search have ended.

The first two use one seed, and the last two use fresh ones.
"""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from dlstm.results.reader import config_of
from dlstm.results.writer import Row
from dlstm.runner.budget import SearchBudget
from dlstm.runner.variant import Variant
from dlstm.spec.ranking import sort_key
from dlstm.spec.records import Config, Decision, Epoch, Origin, TrialResult, TrialSpec

if TYPE_CHECKING:
    from dlstm.search.study import Study

SEARCH_SEED = 0
# A GPU has room for most of a search at once, which would leave the sampler nothing to learn from.
_LEAST_SEARCH_ROUNDS = 4


class ScheduledTrial(NamedTuple):
    """A trial that the scheduler wants, before the driver has given it a number."""

    config: Config
    seed: int
    origin: Origin


class TrialScheduler:
    """Chooses one variant's trials. Its state follows from the finished trials alone, so it resumes from a folder.

    `rows` are the variant's finished trials, and `curves` their validation scores by trial and epoch.
    """

    def __init__(
        self, variant: Variant, seeds: int, rows: Sequence[Row], curves: Mapping[int, Mapping[int, float]]
    ) -> None:
        self.variant = variant
        self.running: Counter[Origin] = Counter()  # the trials that were handed out and have not ended
        self._fresh_seeds = range(SEARCH_SEED + 1, SEARCH_SEED + 1 + seeds)
        self._maximize = variant.data.metric.maximize
        self._most_trials = variant.trial_counts(seeds)
        self._queues: dict[Origin, deque[ScheduledTrial]] = {"tuning": deque(), "listed": deque(), "finalist": deque()}
        self._unopened_stages: set[Origin] = {"listed", "finalist"}
        self._scheduled = {(config_of(row), row["seed"]) for row in rows if row["origin"] != "search"}
        self._tuning_scores: dict[Config, float] = {}  # only of trials that ran to their end
        for row in rows:
            if row["origin"] == "tuning" and row["status"] == "complete":
                self._tuning_scores[config_of(row)] = row["valid_score"]

        search_rows = [row for row in rows if row["origin"] == "search"]
        minutes = None if variant.space is None else variant.space.search.options.minutes
        earlier_times = [(row["started_at"].timestamp(), row["train_seconds"]) for row in search_rows]
        self._budget = SearchBudget(self._most_trials["search"], minutes, earlier_times)
        self._study = self._resume_study(search_rows, curves)

        if self._most_trials["tuning"] > 0:
            candidates = [config for listed in variant.listed for config in variant.at_each_rate(listed)]
            self._enqueue("tuning", candidates, [SEARCH_SEED])
        self._open_stages()

    def remaining(self) -> Counter[Origin]:
        """The most trials that are still to end, by origin."""
        remaining = self.running.copy()
        remaining["search"] += self._budget.trials_left
        for origin, queue in self._queues.items():
            remaining[origin] += self._most_trials[origin] if origin in self._unopened_stages else len(queue)
        return remaining

    def next_trial(self, workers: int) -> ScheduledTrial | None:
        """The next trial to start. None means nothing for now: more may follow from the trials that are running."""
        trial = self._dequeue("tuning")
        if trial is None:
            trial = self._propose(workers)
        if trial is None:
            trial = self._dequeue("listed")
        if trial is None:
            trial = self._dequeue("finalist")
        if trial is not None:
            self.running[trial.origin] += 1
        return trial

    def decide(self, spec: TrialSpec, epoch: Epoch) -> Decision:
        """What a trial should do after this epoch."""
        if spec.origin != "search" or self._study is None:
            return Decision.CONTINUE
        if self._study.should_prune(spec.config, epoch.epoch, epoch.valid_score):
            return Decision.PRUNE
        return Decision.CONTINUE

    def finish(self, spec: TrialSpec, result: TrialResult, started_at: float) -> str | None:
        """Take in a trial's result. Returns a search trial's `search_point`, and None for any other trial."""
        search_point = None
        if spec.origin == "tuning" and result.status == "complete" and result.best is not None:
            self._tuning_scores[spec.config] = result.best.valid_score
        elif spec.origin == "search" and self._study is not None:
            self._budget.trial_finished(started_at, sum(epoch.seconds for epoch in result.epochs))
            scores = {epoch.epoch: epoch.valid_score for epoch in result.epochs}
            search_point = self._study.finish(spec.config, result.status, scores)
        self.running[spec.origin] -= 1
        self._open_stages()
        return search_point

    def _resume_study(self, search_rows: Sequence[Row], curves: Mapping[int, Mapping[int, float]]) -> "Study | None":
        if self.variant.space is None:
            return None
        from dlstm.search.study import Study  # importing Optuna and SciPy would hold up a sweep without a search

        study = Study(self.variant.space, self._maximize, len(search_rows))
        for row in search_rows:
            study.learn(config_of(row), row["search_point"], row["status"], curves.get(row["trial"], {}))
        return study

    def _propose(self, workers: int) -> ScheduledTrial | None:
        trials_left = self._budget.trials_left
        most_at_once = max(workers, (self._budget.trials_started + trials_left) // _LEAST_SEARCH_ROUNDS)
        if self._study is None or trials_left == 0 or self.running["search"] >= most_at_once:
            return None
        config = self._study.propose()
        if config is None:  # every configuration has been tried
            self._budget.close()
            self._open_stages()
            return None
        self._budget.trials_started += 1
        return ScheduledTrial(config, SEARCH_SEED, "search")

    def _open_stages(self) -> None:
        """Queue the listed architectures once they have their learning rates, and then the search's finalists."""
        if "listed" in self._unopened_stages and self.remaining()["tuning"] == 0:
            self._unopened_stages.remove("listed")
            self._enqueue("listed", [self._at_best_rate(listed) for listed in self.variant.listed], self._fresh_seeds)
        if self._unopened_stages == {"finalist"} and self.remaining()["search"] == 0:
            self._unopened_stages.remove("finalist")
            if self._study is not None:
                self._enqueue("finalist", self._study.finalists(), self._fresh_seeds)

    def _enqueue(self, origin: Origin, configs: Sequence[Config], seeds: Iterable[int]) -> None:
        # Seed by seed, so that a sweep that is cut short has something on every architecture.
        for seed in seeds:
            for config in configs:
                if (config, seed) not in self._scheduled:
                    self._scheduled.add((config, seed))
                    self._queues[origin].append(ScheduledTrial(config, seed, origin))

    def _dequeue(self, origin: Origin) -> ScheduledTrial | None:
        queue = self._queues[origin]
        return queue.popleft() if queue else None

    def _at_best_rate(self, listed: Config) -> Config:
        candidates = self.variant.at_each_rate(listed)
        return min(candidates, key=lambda config: sort_key(self._tuning_scores.get(config), self._maximize))

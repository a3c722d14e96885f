"""A sweep file resolved against its tasks and their data. Every mistake is found here, before Ray starts."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dlstm.search.space import Space
from dlstm.spec.architecture import Architecture
from dlstm.spec.grid import refuse_too_many
from dlstm.spec.labels import task_labels
from dlstm.spec.records import Config
from dlstm.spec.sweep import Sweep
from dlstm.spec.train import TrainOptions
from dlstm.support.errors import SpecError, within
from dlstm.support.memory import refuse_if_too_large
from dlstm.tasks.base import Task
from dlstm.tasks.cards import Card, find_card
from dlstm.tasks.data import Data
from dlstm.training.memory_estimate import PROCESS_BYTES, trial_bytes


@dataclass(frozen=True)
class Variant:
    """A task with one value for each option. It has its own search and its own ranking."""

    label: str
    name: str
    task: Task
    data: Data
    budgets: list[int]
    trains: list[TrainOptions]
    listed: dict[Config, str]  # with the field that each came from
    space: Space | None
    code_checksum: str | None

    @cached_property
    def options(self) -> dict[str, Any]:
        return _plain_options(self.task)

    @cached_property
    def trivial_score(self) -> float:
        return self.data.trivial_score()

    def params(self, architecture: Architecture) -> int:
        return architecture.parameter_count(self.data.features, self.data.objective.size)

    def flops(self, architecture: Architecture) -> int:
        return architecture.flops(self.data.features, self.data.objective.size)

    def config_id(self, config: Config) -> str:
        # Without `relax_after` at its default, so that ids agree across formats.
        train = {
            name: value
            for name, value in vars(config.train).items()
            if (value or name != "relax_after") and name != "monitor"
        }
        described = [self.name, self.options, config.architecture.name, train]
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:12]

    def at_each_rate(self, listed: Config) -> list[Config]:
        """A listed configuration at each learning rate that it may pick from."""
        rates = self.space.tuning_rates() if self.space else []
        return [listed._replace(train=replace(listed.train, learning_rate=rate)) for rate in rates] or [listed]

    def largest_configs(self) -> Iterator[tuple[str, Config]]:
        yield from ((field, config) for config, field in self.listed.items())
        yield from (("search", config) for config in (self.space.extremes() if self.space else []))

    def trial_counts(self, seeds: int) -> dict[str, int]:
        """The most trials of each origin."""
        rates = len(self.space.tuning_rates()) if self.space else 0
        searched, finalists = (self.space.most_trials, self.space.search.options.finalists) if self.space else (0, 0)
        return {
            "tuning": len(self.listed) * rates,
            "search": searched,
            "listed": len(self.listed) * seeds,
            "finalist": min(finalists, searched) * seeds,
        }


@dataclass(frozen=True)
class Plan:
    source: dict[str, Any]  # the sweep file after any --set
    sweep: Sweep
    variants: list[Variant]

    @property
    def most_trials(self) -> int:
        return sum(sum(variant.trial_counts(self.sweep.seeds).values()) for variant in self.variants)

    @property
    def threads(self) -> int:
        return max(train.threads for variant in self.variants for train in variant.trains)

    def bytes_a_worker(self) -> int:
        return PROCESS_BYTES + max(trial_bytes(c, v.data) for v in self.variants for _, c in v.largest_configs())

    def refuse_what_cannot_fit(self) -> None:
        remedy = "Lower its width or params, the batch size, or the length of the sequences."
        for variant in self.variants:
            for field, config in variant.largest_configs():
                needed, architecture = PROCESS_BYTES + trial_bytes(config, variant.data), config.architecture
                described = f"{architecture.name} (width {architecture.width}, {variant.params(architecture):,} params)"
                refuse_if_too_large(field, described, needed, remedy)


def make_plan(source: dict[str, Any], sweep: Sweep, base: Path) -> Plan:
    cards: dict[str, Card] = {}
    tasks: dict[str, tuple[Card, Task]] = {}  # by their text, since a user's options may be unhashable
    for section in sweep.tasks:
        with within("task"):
            name = section["name"]
            card = cards[str(name)] = cards.get(str(name)) or find_card(name, base)
        for task in card.tasks({key: value for key, value in section.items() if key != "name"}):
            tasks[f"{card.name} {task!r}"] = card, task
    refuse_too_many("the sweep", len(tasks) * len(sweep.trains) * len(sweep.listed) * sweep.seeds)

    variants = []
    labels = task_labels([(card.name, _plain_options(task)) for card, task in tasks.values()])
    if len(set(labels)) < len(labels):
        raise SpecError("task", labels, "two different tasks have one name. Rename a card or a class.")
    for label, (card, task) in zip(labels, tasks.values(), strict=True):
        with within("task"):
            [data] = card.load([task], base)
        variants.append(_variant(label, card, task, data, sweep))
        _refuse_hidden_lookahead(variants[-1])
    plan = Plan(source, sweep, variants)
    refuse_too_many("the sweep", plan.most_trials)
    return plan


def _variant(label: str, card: Card, task: Task, data: Data, sweep: Sweep) -> Variant:
    budgets = sweep.params or [card.params]
    defaults = {"batch_size": data.batch_size or TrainOptions.batch_size, **card.train}
    trains = list(dict.fromkeys(TrainOptions(**{**defaults, **train}) for train in sweep.trains))
    for train in (train for train in trains if train.relax_after >= train.epochs):
        raise SpecError("train.relax_after", train.relax_after, f"leaves none of the {train.epochs} epochs. Lower it.")
    sizes = data.features, data.objective.size
    listed: dict[Config, str] = {}
    for field, architecture, has_width in sweep.listed:
        for sized in [architecture] if has_width else [architecture.fitted(budget, *sizes) for budget in budgets]:
            for train in trains:
                listed.setdefault(Config(sized, train), field)
    space = Space(sweep.search, budgets, trains, sizes) if sweep.search else None
    return Variant(label, card.name, task, data, budgets, trains, listed, space, card.code_checksum)


def _refuse_hidden_lookahead(variant: Variant) -> None:
    most = variant.data.most_lookahead
    lookahead = max((config.architecture.lookahead or 0 for _, config in variant.largest_configs()), default=0)
    if most is not None and lookahead > most:
        problem = f"windows end too soon for a lookahead of {lookahead}. Raise it to at least {lookahead}."
        raise SpecError("task.context", most, problem)


def _plain_options(task: Task) -> dict[str, Any]:
    """As a table's cells hold them."""

    def plain(value: Any) -> Any:
        if isinstance(value, Architecture):
            return value.name
        if isinstance(value, list | tuple):
            return ", ".join(map(str, value))
        return value if isinstance(value, int | float | str | None) else str(value)

    return {field.name: plain(getattr(task, field.name)) for field in fields(task)}

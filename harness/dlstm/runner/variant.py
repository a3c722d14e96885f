"""One variant of a task, with everything that a sweep will train on it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dlstm.runner.config_ids import ConfigIds
from dlstm.runner.resuming import MODULES
from dlstm.search.space import Space
from dlstm.spec.architecture import Architecture
from dlstm.spec.fields import option_values
from dlstm.spec.records import Config
from dlstm.spec.train import TrainOptions, values_by_option
from dlstm.tasks.base import Task
from dlstm.tasks.cards import Card
from dlstm.tasks.data import Data
from dlstm.tasks.parts import constant_answer_parts


@dataclass(frozen=True)
class Variant:
    """A task with one value for each option. It has its own search and its own ranking."""

    label: str
    card: Card
    task: Task
    data: Data
    budgets: list[int]  # the parameter counts that widths are fitted to
    trains: list[TrainOptions]
    listed: dict[Config, str]  # each with the field of the sweep file that it came from
    space: Space | None
    config_ids: ConfigIds
    recorded_options: dict[str, Any] | None = None  # the task's options as a resumed folder first wrote them

    @property
    def name(self) -> str:
        """The task's name, without options."""
        return self.card.name

    @cached_property
    def options(self) -> dict[str, Any]:
        """The task's options as numbers, truth values and text."""
        return plain_options(self.task)

    @cached_property
    def trivial_score(self) -> float:
        """The test score of a constant answer."""
        return self.data.trivial_score()

    @cached_property
    def constant_parts(self) -> dict[str, list[Any]]:
        """The positions in each part of the test split, and a constant answer's scores there, for the manifest."""
        parts = constant_answer_parts(self.data)
        return {"positions": [part.positions for part in parts], "scores": [part.score for part in parts]}

    @cached_property
    def protocol(self) -> dict[str, Any]:
        """Everything that must stay the same for this variant's rows to be comparable, as the manifest holds it."""
        search = None
        if self.space is not None:
            search = {name: dimension.values for name, dimension in self.space.search.dimensions.items()}
        return as_json(
            {
                "task": {"name": self.name, **self.options},
                "task code checksum": self.card.code_checksum,
                MODULES: dict(self.card.module_checksums),
                "data checksum": self.data.checksum(),
                "params": sorted(self.budgets),
                "train": values_by_option(self.trains),
                "search": search,
            }
        )

    def params(self, architecture: Architecture) -> int:
        """The parameters of an architecture and its read-out on this task."""
        return architecture.parameter_count(self.data.features, self.data.objective.size)

    def flops(self, architecture: Architecture) -> int:
        """The operations in one step of an architecture and its read-out on this task."""
        return architecture.flops(self.data.features, self.data.objective.size)

    def config_id(self, config: Config) -> str:
        """The value of the column `config`."""
        return self.config_ids.of(config)

    def at_each_rate(self, listed: Config) -> list[Config]:
        """A listed configuration at each learning rate that it may pick from."""
        rates = self._tuning_rates()
        if not rates:
            return [listed]
        return [listed._replace(train=replace(listed.train, learning_rate=rate)) for rate in rates]

    def largest_configs(self) -> Iterator[tuple[str, Config]]:
        """The configurations with the most memory and lookahead, each after its field of the sweep file."""
        for config, field in self.listed.items():
            yield field, config
        if self.space is not None:
            for config in self.space.extremes():
                yield "search", config

    def trial_counts(self, seeds: int) -> dict[str, int]:
        """The most trials of each origin."""
        searched = finalists = 0
        if self.space is not None:
            searched = self.space.most_trials
            finalists = min(self.space.search.options.finalists, searched)
        return {
            "tuning": len(self.listed) * len(self._tuning_rates()),
            "search": searched,
            "listed": len(self.listed) * seeds,
            "finalist": finalists * seeds,
        }

    def _tuning_rates(self) -> list[float]:
        return [] if self.space is None else self.space.tuning_rates()


def plain_options(task: Task) -> dict[str, Any]:
    """A task's options as numbers, truth values and text."""
    return {name: plain_value(value) for name, value in option_values(task).items()}


def plain_value(value: Any) -> Any:
    """An option's value as one cell of a table."""
    if isinstance(value, Architecture):
        return value.name
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return value if isinstance(value, int | float | str | None) else str(value)


def as_json(value: Any) -> Any:
    """A value as it is after it has been written to JSON and read back. What JSON lacks becomes a list or text."""
    return json.loads(json.dumps(value, default=lambda other: list(other) if isinstance(other, range) else str(other)))

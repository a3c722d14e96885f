"""A sweep file, checked as far as it can be without its tasks' classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from dlstm.spec.architecture import Architecture, params_rule
from dlstm.spec.card_file import read_card
from dlstm.spec.fields import fold, mapping, refuse_unknown, whole
from dlstm.spec.files import CARDS, shipped, task_section
from dlstm.spec.grid import alternatives, count, expand, refuse_too_many
from dlstm.spec.search import Search
from dlstm.spec.train import parse_train
from dlstm.support.errors import NO_VALUE, SpecError, within

_KEYS = ("task", "params", "seeds", "train", "architectures", "search")

# A larger grid takes seconds to expand. That waits until the tasks are counted, since they may make it too large.
_TRIALS_CHECKED_AT_ONCE = 10_000


class ListedArchitecture(NamedTuple):
    """One of the architectures that a sweep lists."""

    field: str  # where the sweep file gives it
    architecture: Architecture
    has_width: bool  # if not, its width is still to be fitted to `params`


@dataclass(frozen=True)
class Sweep:
    """The sections of a sweep file, with every list of values expanded but for those in the tasks' options."""

    tasks: list[dict[str, Any]]  # each with one `name`; which other lists are grids depends on the task's class
    params: list[int]  # empty if the card's is to be used
    seeds: int
    search: Search | None
    train_grid: Any  # the `train` section as typed
    architecture_grids: Mapping[str, Any]  # the entries of `architectures` as typed, by field

    @classmethod
    def parse(cls, section: Mapping[str, Any]) -> Self:
        """The sweep that a file's contents describe. Raises a SpecError at the first mistake."""
        section = mapping("sweep", section)
        refuse_unknown(section, _KEYS)
        if "task" not in section:
            raise SpecError("task", NO_VALUE, "is missing. Name one, as in `task: sine`.")
        architecture_grids = _architecture_grids(section.get("architectures", []))
        if not architecture_grids and "search" not in section:
            raise SpecError("architectures", NO_VALUE, "there is nothing to train. List some, or add a `search`.")
        budgets = alternatives("params", section["params"]) if "params" in section else []
        sweep = cls(
            tasks=_tasks(section["task"]),
            params=list(dict.fromkeys(params_rule("params", budget) for budget in budgets)),
            seeds=whole(1, 10_000)("seeds", section.get("seeds", 3)),
            search=_search(section["search"]) if "search" in section else None,
            train_grid=section.get("train", {}),
            architecture_grids=architecture_grids,
        )
        sweep.refuse_too_many(_fewest_task_variants(sweep.tasks))
        if sweep.trials_per_variant <= _TRIALS_CHECKED_AT_ONCE:
            _ = sweep.trains, sweep.listed  # expanding them checks them
        return sweep

    @cached_property
    def trials_per_variant(self) -> int:
        """The listed trials for each variant of a task, counted without expanding any grid."""
        architectures = 0
        for field, grid in self.architecture_grids.items():
            has_width = isinstance(grid, Mapping) and "width" in mapping(field, grid)
            sizes = 1 if has_width else max(len(self.params), 1)
            architectures += count(field, grid) * sizes
            refuse_too_many("architectures", architectures)
        # A sweep with only a search still has some trial for each variant.
        return max(architectures * self.seeds, 1) * count("train", self.train_grid)

    def refuse_too_many(self, task_variants: int) -> None:
        """Raise a SpecError if the sweep has too many trials, given the number of its tasks' variants."""
        refuse_too_many("the sweep", task_variants * self.trials_per_variant)

    @cached_property
    def trains(self) -> list[dict[str, Any]]:
        """Each combination of the `train` options that the sweep gives. They override the card's."""
        trains = [_train(train) for train in expand("train", self.train_grid)]
        rates = {train["learning_rate"] for train in trains if "learning_rate" in train}
        if len(rates) > 1 and self.search is not None and "learning_rate" in self.search.dimensions:
            raise SpecError("train.learning_rate", sorted(rates), "the search sets it too. Keep one of the two.")
        return trains

    @cached_property
    def listed(self) -> list[ListedArchitecture]:
        """Each architecture that the sweep lists."""
        listed = []
        for field, grid in self.architecture_grids.items():
            for combination in expand(field, grid):
                section = mapping(field, combination)
                with within(field):
                    listed.append(ListedArchitecture(field, Architecture.parse(section), "width" in section))
        return listed


def _architecture_grids(typed: Any) -> dict[str, Any]:
    if isinstance(typed, list | tuple | dict) and not typed:
        return {}
    return {
        f"architectures[{index}]": {"family": entry} if isinstance(entry, str) else entry
        for index, entry in enumerate(alternatives("architectures", typed))
    }


def _tasks(typed: Any) -> list[dict[str, Any]]:
    """The entries of `task`, each once for every one of its names."""
    sections = [task_section(entry) for entry in alternatives("task", typed)]
    refuse_too_many("task", sum(count("task.name", section.get("name")) for section in sections))
    return [section | {"name": name} for section in sections for name in alternatives("task.name", section.get("name"))]


def _fewest_task_variants(tasks: list[dict[str, Any]]) -> int:
    """A lower bound on the variants of these tasks. Only a task's class can tell every grid from a list option."""
    named = {fold(task["name"]) for task in tasks}
    cards = {fold(name): read_card(name) for name in shipped(CARDS) if fold(name) in named}
    variants = 0
    for task in tasks:
        card = cards.get(fold(task["name"]))
        defaults = {} if card is None else card.options
        grids = {key: task[key] for key in defaults if key in task and not isinstance(defaults[key], list)}
        variants += count("task", grids)
        refuse_too_many("task", variants)
    return variants


def _train(typed: Any) -> dict[str, Any]:
    section = mapping("train", typed)
    with within("train"):
        return parse_train(section)


def _search(typed: Any) -> Search:
    section = mapping("search", typed)
    with within("search"):
        return Search.parse(section)

"""The values of the options that a sweep leaves unset.

In a new results folder they are the shipped defaults. A resumed folder keeps those that it began with, so that a
default that a later release changes does not mix unlike rows. An option that the user's own card sets counts as set.
"""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, replace
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from dlstm.runner.resuming import EarlierRuns, RecordedVariant
from dlstm.runner.variant import plain_options, plain_value
from dlstm.spec.fields import fold, list_options
from dlstm.spec.train import TrainOptions, values_by_option
from dlstm.support.errors import SpecError
from dlstm.tasks.base import Task
from dlstm.tasks.cards import TASKS, Card, find_card


class TaskChoice(NamedTuple):
    """One variant of a task before its data is loaded."""

    card: Card
    task: Task
    given: set[str]  # the options that the sweep file sets


def default_options(card: Card) -> dict[str, Any]:
    """The shipped default of each option of a card's task that has one, as the `trials` table would hold it."""
    declared = {}
    for field in fields(card.kind):
        if field.default_factory is not MISSING:
            declared[field.name] = field.default_factory()
        elif field.default is not MISSING:
            declared[field.name] = field.default
    return {name: plain_value(value) for name, value in (declared | dict(_shipped(card).options)).items()}


class FolderDefaults:
    """Takes unset options from a folder's manifest, and remembers those that differ from the shipped defaults."""

    def __init__(self) -> None:
        self._taken: list[str] = []

    def notices(self) -> list[str]:
        """A line for the user, if anything was taken."""
        if not self._taken:
            return []
        return [f"Kept from this folder's earlier runs: {', '.join(dict.fromkeys(self._taken))}."]

    def with_grids(self, card: Card, given: Mapping[str, Any], earlier: EarlierRuns) -> dict[str, Any]:
        """A task's given options, and a list for each unset one that the folder has several values of."""
        grids = {}
        for name, values in earlier.task_option_values(card.name).items():
            if len(values) > 1 and _is_unset(card, name, set(given)) and name not in list_options(card.kind):
                grids[name] = values
                self._taken.append(f"task.{name}={values}")
        return {**given, **grids}

    def task(self, choice: TaskChoice, recorded: RecordedVariant) -> TaskChoice:
        """A task with the folder's value for each option that is unset."""
        card, task, given = choice
        if recorded.task_name != card.name:
            return choice
        current = plain_options(task)
        for name, value in recorded.task_options.items():
            if name in current and _is_unset(card, name, given) and value != current[name]:
                try:
                    task = replace(task, **{name: _from_plain(card, name, value)})
                except SpecError:  # the manifest holds only its name, as for an architecture. The refusal will say so.
                    continue
                self._taken.append(f"task.{name}={value}")
        return TaskChoice(card, task, given)

    def params(self, card: Card, recorded: RecordedVariant) -> list[int]:
        """The parameter counts of a sweep that gives none."""
        budgets = recorded.protocol["params"]
        if budgets == [card.params] or card.params != _shipped(card).params:
            return [card.params]
        self._taken.append(f"params={_shown(budgets)}")
        return budgets

    def trains(
        self, card: Card, sections: Sequence[dict[str, Any]], trains: Sequence[TrainOptions], recorded: RecordedVariant
    ) -> list[TrainOptions]:
        """Each of `trains`, once for every combination of the folder's values of the options that `sections` lack."""
        usual = values_by_option(trains)
        shipped = _shipped(card).train
        taken = {}
        for name, values in recorded.train_options.items():
            is_set = any(name in section for section in sections) or card.train.get(name) != shipped.get(name)
            if not is_set and name in usual and values != usual[name]:
                taken[name] = values
                self._taken.append(f"train.{name}={_shown(values)}")
        combinations = [dict(zip(taken, values, strict=True)) for values in product(*taken.values())]
        return [replace(train, **combination) for train in trains for combination in combinations]


def _shipped(card: Card) -> Card:
    """The shipped card that a card starts from. A user's class has only its own."""
    return _shipped_cards().get(card.kind, card)


@cache
def _shipped_cards() -> dict[type[Task], Card]:
    return {kind: find_card(name) for name, kind in TASKS.items()}


def _is_unset(card: Card, name: str, given: set[str]) -> bool:
    return fold(name) not in map(fold, given) and card.options.get(name) == _shipped(card).options.get(name)


def _from_plain(card: Card, name: str, value: Any) -> Any:
    """The reverse of `plain_value`, as far as that goes."""
    if value is None or name not in list_options(card.kind):
        return value
    if card.code_checksum is not None:
        raise SpecError(name, value, "the types of its items are not known.")
    return value.split(", ")


def _shown(values: Sequence[Any]) -> str:
    return str(values[0] if len(values) == 1 else list(values))

"""Task cards: a task's class, with the defaults that its card gives it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from dlstm.spec.card_file import read_card
from dlstm.spec.fields import list_options, match_keys, text
from dlstm.spec.grid import count, expand
from dlstm.support.errors import within
from dlstm.tasks.base import Task
from dlstm.tasks.data import Data
from dlstm.tasks.masked_lm import MaskedCharacters
from dlstm.tasks.own import OwnTask, load_own, running_user_code
from dlstm.tasks.pos import PartOfSpeech
from dlstm.tasks.synthetic import Reversal, Sine
from dlstm.tasks.table.task import Table

TASKS: dict[str, type[Task]] = {
    "masked-lm": MaskedCharacters,
    "pos": PartOfSpeech,
    "reversal": Reversal,
    "sine": Sine,
    "table": Table,
}


@dataclass(frozen=True)
class Card:
    """A task's class, and the defaults of its options, its parameter count and its training."""

    name: str
    kind: type[Task]
    options: Mapping[str, Any]
    params: int
    train: Mapping[str, Any]
    own: OwnTask | None = None  # None for a built-in task

    @property
    def code_checksum(self) -> str | None:
        """A checksum of the file of a user's own task, or None for a built-in task."""
        return None if self.own is None else self.own.checksum

    @property
    def module_checksums(self) -> Mapping[str, str]:
        """A checksum of each module that a user's own task imports from its folder, by the file's path from there.

        A module that `load` imports with `importlib` is among them only after `load` has run.
        """
        return {} if self.own is None else self.own.neighbours.checksums()

    def task(self, options: Mapping[str, Any]) -> Task:
        """The task with these options, and the card's for the rest."""
        return self.kind.parse({**self.options, **options})

    def tasks(self, options: Mapping[str, Any]) -> list[Task]:
        """One task for each combination of the options' lists."""
        combinations = expand("task", self._grid(options))
        with within("task"), self.running_code():
            return [self.task(combination) for combination in combinations]

    def count(self, options: Mapping[str, Any]) -> int:
        """How many tasks `tasks` gives, without making them."""
        return count("task", self._grid(options))

    def load(self, tasks: Sequence[Task], base: Path) -> list[Data]:
        """The data of each of these variants of the card's task."""
        if self.own is None:
            return self.kind.load_variants(tasks, base)
        return [self.own.load(task, base) for task in tasks]

    def running_code(self) -> AbstractContextManager[None]:
        """A context for calling the task's methods. In it, a user's own task reports an error with its line."""
        return nullcontext() if self.own is None else running_user_code(self.own.neighbours)

    def _grid(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options by their declared names, in a form in which every list is a grid."""
        with within("task"):
            grid = match_keys(options, (field.name for field in fields(self.kind) if field.init))
        for name in list_options(self.kind):
            if _is_flat_list(grid.get(name)):
                grid[name] = [grid[name]]
        return grid


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not any(isinstance(item, list | tuple) for item in value)


def find_card(name: Any, base: Path = Path()) -> Card:
    """The card for a sweep's `task.name`: a shipped card's name, a user's card's path, or `file.py:Class`."""
    card = read_card(name, base)
    if card.path is None or card.task is None:
        own = load_own(text("name", name), base, _shipped_options)
        return Card(own.kind.__name__, own.kind, card.options, card.params, card.train, own)
    return Card(card.path.stem, TASKS[card.task], card.options, card.params, card.train)


def _shipped_options(kind: type) -> Mapping[str, Any]:
    """The options in the shipped card of a built-in task. Any other class has none."""
    return next((read_card(name).options for name, built_in in TASKS.items() if built_in is kind), {})

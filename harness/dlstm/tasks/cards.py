"""Task cards: YAML files that name a task and give its defaults."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dlstm.spec.card_file import read_card
from dlstm.spec.fields import list_options, text
from dlstm.spec.grid import expand
from dlstm.support.errors import DlstmError, within
from dlstm.tasks.base import Task
from dlstm.tasks.batches import Batches, Uploader
from dlstm.tasks.data import Data
from dlstm.tasks.masked_lm import MaskedCharacters
from dlstm.tasks.neighbours import Neighbours
from dlstm.tasks.own import blaming, load_own
from dlstm.tasks.pos import PartOfSpeech
from dlstm.tasks.reversal import Reversal
from dlstm.tasks.sine import Sine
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
    name: str
    kind: type[Task]
    options: Mapping[str, Any]
    params: int
    train: Mapping[str, Any]
    code_checksum: str | None = None  # of a user's own task
    module_checksums: Mapping[str, str] = field(default_factory=dict)  # of the modules that it imports from its folder

    def task(self, options: Mapping[str, Any]) -> Task:
        return self.kind.parse({**self.options, **options})

    def tasks(self, options: Mapping[str, Any]) -> list[Task]:
        """One for each combination of the options' lists."""
        single = list_options(self.kind)
        grid = {key: [value] if key in single and _is_flat_list(value) else value for key, value in options.items()}
        combinations = expand("task", grid)
        with within("task"):
            return [self.task(each) for each in combinations]

    def load(self, tasks: Sequence[Task], base: Path) -> list[Data]:
        """The data of each of these variants of the card's task."""
        if self.code_checksum is None:
            return self.kind.load_variants(tasks, base)
        return [self._load_own(task, base) for task in tasks]

    def _load_own(self, task: Task, base: Path) -> Data:
        with blaming(file := Path(str(sys.modules[self.kind.__module__].__file__))):
            if not isinstance(data := task.load(base), Data):
                raise DlstmError(f"{file}: `load` returned {type(data).__name__}. Return a dlstm.Data.")
            inputs, _, lengths = Batches(data.valid, data.objective, Uploader()).by_length[-1].take()
            if (shape := task.encoder(data)(inputs, lengths).shape) != (*inputs.shape[:2], data.features):
                problem = f"the encoder gives {tuple(shape)}, but `features` is {data.features}."
                raise DlstmError(f"{file}: {problem} Make it give (batch, time, features).")
        return data


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not any(isinstance(item, list | tuple) for item in value)


def find_card(name: Any, base: Path = Path()) -> Card:
    """A shipped card by name, a user's card by path, or a user's class. A user's card starts from a shipped one."""
    card = read_card(name, base)
    if card.path is None or card.task is None:
        kind, checksum = load_own(text("name", name), base)
        modules = Neighbours(Path(str(sys.modules[f"dlstm_task_{checksum[:12]}"].__file__))).checksums()
        return Card(kind.__name__, kind, card.options, card.params, card.train, checksum, modules)
    return Card(card.path.stem, TASKS[card.task], card.options, card.params, card.train)

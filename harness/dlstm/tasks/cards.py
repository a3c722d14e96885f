"""Task cards: YAML files that name a task and give its defaults."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlstm.spec.architecture import params_rule
from dlstm.spec.fields import choice, list_options, mapping, refuse_unknown, text
from dlstm.spec.files import CARDS, locate, read_section, shipped, shipped_file
from dlstm.spec.grid import expand
from dlstm.spec.train import TrainOptions
from dlstm.support.errors import NO_VALUE, DlstmError, SpecError, suggestion, within
from dlstm.tasks.base import Task
from dlstm.tasks.batches import Batches, Uploader
from dlstm.tasks.data import Data
from dlstm.tasks.masked_lm import MaskedCharacters
from dlstm.tasks.own import blaming, is_own, load_own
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
_OWN_PARAMS = 20_000


@dataclass(frozen=True)
class Card:
    name: str
    kind: type[Task]
    options: Mapping[str, Any]
    params: int
    train: Mapping[str, Any]
    code_checksum: str | None = None  # of a user's own task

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
    if name is None:
        raise SpecError("name", NO_VALUE, f"is missing. Use one of: {', '.join(shipped(CARDS))}.")
    if is_own(name := text("name", name)):
        own_kind, checksum = load_own(name, base)
        return Card(own_kind.__name__, own_kind, {}, _OWN_PARAMS, {}, checksum)
    path = shipped_file(CARDS, name) or locate(name, base)
    if not path.is_file():
        raise SpecError("name", name, f"no such task, nor a card at that path. {suggestion(name, shipped(CARDS))}")
    with within(path.name):
        own = read_section(path)
        refuse_unknown(own, ("task", "description", "options", "params", "train"))
        kind = choice(*TASKS)("task", own.get("task"))
        usual = read_section(shipped(CARDS)[kind])
        options, train = (usual[key] | mapping(key, own.get(key, {})) for key in ("options", "train"))
        with within("train"):
            TrainOptions.parse(train)
        params = params_rule("params", own.get("params", usual["params"]))
    return Card(path.stem, TASKS[kind], options, params, train)

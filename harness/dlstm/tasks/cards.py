"""Task cards: YAML files that name a task and give its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlstm.spec.architecture import params_rule
from dlstm.spec.errors import NO_VALUE, SpecError, suggestion, within
from dlstm.spec.fields import choice, mapping, refuse_unknown, text
from dlstm.spec.files import CARDS, locate, read_section, shipped, shipped_file
from dlstm.spec.train import TrainOptions
from dlstm.tasks.base import Task
from dlstm.tasks.pos import PartOfSpeech
from dlstm.tasks.reversal import Reversal
from dlstm.tasks.sine import Sine

_TASKS: dict[str, type[Task]] = {"pos": PartOfSpeech, "reversal": Reversal, "sine": Sine}


@dataclass(frozen=True)
class Card:
    name: str
    kind: type[Task]
    options: Mapping[str, Any]
    params: int
    train: Mapping[str, Any]

    def task(self, options: Mapping[str, Any]) -> Task:
        return self.kind.parse({**self.options, **options})


def find_card(name: Any, base: Path = Path()) -> Card:
    """A shipped card by name, or a user's by path. A user's card starts from the shipped card of its task."""
    if name is None:
        raise SpecError("name", NO_VALUE, f"is missing. Use one of: {', '.join(shipped(CARDS))}.")
    path = shipped_file(CARDS, text("name", name)) or locate(text("name", name), base)
    if not path.is_file():
        raise SpecError("name", name, f"no such task, nor a card at that path. {suggestion(name, shipped(CARDS))}")
    with within(path.name):
        own = read_section(path)
        refuse_unknown(own, ("task", "description", "options", "params", "train"))
        kind = choice(*_TASKS)("task", own.get("task"))
        usual = read_section(shipped(CARDS)[kind])
        options, train = (usual[key] | mapping(key, own.get(key, {})) for key in ("options", "train"))
        with within("train"):
            TrainOptions.parse(train)
        params = params_rule("params", own.get("params", usual["params"]))
    return Card(path.stem, _TASKS[kind], options, params, train)

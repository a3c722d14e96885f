"""A task's defaults, read from its card. Nothing here imports the task's class, so it needs no torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dlstm.spec.architecture import params_rule
from dlstm.spec.fields import choice, mapping, refuse_unknown, text
from dlstm.spec.files import CARDS, locate, read_section, shipped, shipped_file, split_own_name
from dlstm.spec.train import overridden, parse_train
from dlstm.support.errors import NO_VALUE, SpecError, suggestion, within

_KEYS = ("task", "description", "options", "params", "train")


@dataclass(frozen=True)
class CardFile:
    """What a card says, over the defaults of the shipped card that it starts from."""

    path: Path | None = None  # None, like `task`, for a user's own task, which has no card
    task: str | None = None  # the name of a built-in task
    options: dict[str, Any] = field(default_factory=dict)
    params: int = 20_000
    train: dict[str, Any] = field(default_factory=dict)  # as `parse_train` gives it


def read_card(name: Any, base: Path = Path()) -> CardFile:
    """The card that a sweep's `task.name` stands for: a shipped card's name, a card's path, or `file.py:Class`."""
    shipped_cards = shipped(CARDS)
    if name is None:
        raise SpecError("name", NO_VALUE, f"is missing. Use one of: {', '.join(shipped_cards)}.")
    name = text("name", name)
    if split_own_name(name) is not None:
        return CardFile()
    path = shipped_file(CARDS, name) or locate(name, base, "name")
    if not path.is_file():
        raise SpecError("name", name, f"no such task, nor a card at that path. {suggestion(name, shipped_cards)}")
    with within(path.name):
        card = read_section(path)
        refuse_unknown(card, _KEYS)
        task = choice(*shipped_cards)("task", card.get("task"))
        defaults = read_section(shipped_cards[task])
        options = defaults["options"] | mapping("options", card.get("options", {}))
        train = mapping("train", card.get("train", {}))
        with within("train"):
            train = overridden(parse_train(defaults["train"]), parse_train(train))
        params = params_rule("params", card.get("params", defaults["params"]))
    return CardFile(path, task, options, params, train)

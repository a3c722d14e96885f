"""A sweep file, checked as far as it can be without its task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from dlstm.spec.architecture import Architecture, params_rule
from dlstm.spec.fields import mapping, refuse_unknown, whole
from dlstm.spec.grid import alternatives, expand
from dlstm.spec.search import Search
from dlstm.spec.train import TrainOptions
from dlstm.support.errors import NO_VALUE, SpecError, within

_KEYS = ("task", "params", "seeds", "train", "architectures", "search")


class Listed(NamedTuple):
    field: str
    architecture: Architecture
    has_width: bool


@dataclass(frozen=True)
class Sweep:
    tasks: list[dict[str, Any]]  # each with one `name`; which other lists are grids depends on the task
    params: list[int]  # empty: the card's
    seeds: int
    trains: list[dict[str, Any]]  # each overrides the card's
    listed: list[Listed]
    search: Search | None

    @classmethod
    def parse(cls, section: Mapping[str, Any]) -> Self:
        section = mapping("sweep", section)
        refuse_unknown(section, _KEYS)
        if "task" not in section:
            raise SpecError("task", NO_VALUE, "is missing. Name one, as in `task: sine`.")
        if not (section.get("architectures") or "search" in section):
            raise SpecError("architectures", NO_VALUE, "there is nothing to train. List some, or add a `search`.")
        budgets = alternatives("params", section["params"]) if "params" in section else []
        sweep = cls(
            tasks=_tasks(section["task"]),
            params=list(dict.fromkeys(params_rule("params", budget) for budget in budgets)),
            seeds=whole(1, 10_000)("seeds", section.get("seeds", 3)),
            trains=[_train(train) for train in expand("train", section.get("train", {}))],
            listed=_listed(section["architectures"]) if section.get("architectures") else [],
            search=_search(section["search"]) if "search" in section else None,
        )
        rates = {train["learning_rate"] for train in sweep.trains if "learning_rate" in train}
        if len(rates) > 1 and sweep.search and "learning_rate" in sweep.search.dimensions:
            raise SpecError("train.learning_rate", sorted(rates), "the search sets it too. Keep one of the two.")
        return sweep


def _tasks(typed: Any) -> list[dict[str, Any]]:
    sections = (
        mapping("task", {"name": each} if isinstance(each, str) else each) for each in alternatives("task", typed)
    )
    return [section | {"name": name} for section in sections for name in alternatives("task.name", section.get("name"))]


def _train(typed: Any) -> dict[str, Any]:
    section = mapping("train", typed)
    with within("train"):
        checked = TrainOptions.parse(section)
    return {name: getattr(checked, name) for name in section}


def _listed(entries: Any) -> list[Listed]:
    listed = []
    for index, entry in enumerate(alternatives("architectures", entries)):
        field = f"architectures[{index}]"
        for each in expand(field, {"family": entry} if isinstance(entry, str) else entry):
            section = mapping(field, each)
            with within(field):
                listed.append(Listed(field, Architecture.parse(section), "width" in section))
    return listed


def _search(typed: Any) -> Search:
    section = mapping("search", typed)
    with within("search"):
        return Search.parse(section)

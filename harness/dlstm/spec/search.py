"""The `search` section: its budget, and the architectures that it may propose."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from itertools import product
from typing import Annotated, Any, NamedTuple, Self

from dlstm.spec.architecture import BASELINES, DEFAULT_LAYERS, FIELD_RULES, Architecture, params_rule
from dlstm.spec.dimension import Dimension, parse_dimension
from dlstm.spec.fields import Options, Rule, choice, fold, number, refuse_unknown, whole
from dlstm.spec.grid import MAX_TRIALS
from dlstm.spec.pattern import EMPTY, FILLED, GATED, fill
from dlstm.spec.train import learning_rate_rule
from dlstm.support.errors import NO_VALUE, SpecError

Choose = Callable[[Dimension], Any]

_BLOCKS = {"empty": EMPTY, "filled": FILLED, "gated": GATED}
_RULES: dict[str, Rule] = FIELD_RULES | {
    "params": params_rule,
    "learning_rate": learning_rate_rule,
    "blocks": choice(*_BLOCKS),
}
_SHAPES = ("family", "layers", "pattern", "inputs", "outputs")
SAMPLERS = ("guided", "tpe", "random")
PRUNERS = ("forecast", "median", "halving", "optuna", "none")
EVERYTHING = "all"
_described = lru_cache(maxsize=4096)(Architecture)


class Strategy(NamedTuple):
    sampler: str = SAMPLERS[0]
    pruner: str = PRUNERS[0]

    def __str__(self) -> str:
        return f"{self.sampler}+{self.pruner}"


def strategy_rule(field: str, value: Any) -> Strategy:
    sampler, plus, pruner = str(value).partition("+")
    if not plus:
        raise SpecError(field, value, f"write a sampler and a pruner, as in {Strategy()}.")
    return Strategy(choice(*SAMPLERS)(field, sampler), choice(*PRUNERS)(field, pruner))


def _trials(field: str, value: Any) -> int | str:
    if fold(value) == EVERYTHING:
        return EVERYTHING
    try:
        return whole(1, MAX_TRIALS)(field, value)
    except SpecError as error:
        raise SpecError(field, value, f"{error.problem.removesuffix('.')}, or {EVERYTHING}.") from None


@dataclass(frozen=True)
class SearchOptions(Options):
    trials: Annotated[int | str | None, _trials] = None
    minutes: Annotated[float | None, number(0, 1e7, above=True)] = None
    finalists: Annotated[int, whole(1, MAX_TRIALS)] = 3
    sampler: Annotated[str, choice(*SAMPLERS)] = SAMPLERS[0]
    pruner: Annotated[str, choice(*PRUNERS)] = PRUNERS[0]
    cost: Annotated[str | None, choice("params", "flops")] = None
    seed: Annotated[int, whole(0, 2**31)] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trials is None and self.minutes is None:
            raise SpecError("trials", NO_VALUE, f"is missing. Give a number or {EVERYTHING}, or else `minutes`.")
        if self.cost and self.pruner in ("median", "optuna"):
            problem = "looks at the score alone, so it would stop every cheap architecture."
            raise SpecError("pruner", self.pruner, f"{problem} With a `cost`, use forecast, halving or none.")
        if self.cost and self.sampler == "guided":
            raise SpecError("sampler", self.sampler, "looks at the score alone. With a `cost`, use tpe or random.")

    @property
    def exhaustive(self) -> bool:
        """Whether every configuration is trained in full, whatever the sampler and the pruner."""
        return self.trials == EVERYTHING


@dataclass(frozen=True)
class Search:
    options: SearchOptions
    dimensions: Mapping[str, Dimension]

    @classmethod
    def parse(cls, section: Mapping[str, Any]) -> Self:
        option_names = [field.name for field in fields(SearchOptions)]
        refuse_unknown(section, [*option_names, *_RULES])
        for one, other in ("delay", "lookahead"), ("width", "params"), ("pattern", "layers"), ("pattern", "blocks"):
            if one in section and other in section:
                raise SpecError(other, section[other], f"follows from {one}. Give one of the two.")
        given = {"family": "custom", "blocks": list(_BLOCKS), **section}
        if "cost" in section:
            given.setdefault("sampler", "tpe")
        search = cls(
            SearchOptions.parse({name: given[name] for name in option_names if name in given}),
            {
                name: parse_dimension(name, given[name], rule, log=name == "learning_rate")
                for name, rule in _RULES.items()
                if name in given
            },
        )
        for name in {"pattern", "blocks"} & set(section):
            if "custom" not in search.dimensions["family"].values:
                raise SpecError(name, section[name], "applies to the custom family only. Add custom to `family`.")
        search.extremes()
        return search

    def architecture(self, choose: Choose) -> Architecture | None:
        """The architecture at one point of the space, or None if its lookahead would be negative.

        Unless `width` is searched, the caller fits the width.
        """
        try:
            return self._architecture(choose)
        except SpecError:
            return None

    def extremes(self) -> list[Architecture]:
        """The largest architecture of each family and shape: these have the most lookahead, and the most memory."""
        found, refusals = [], []
        for choose in self._corners():
            try:
                found.append(self._architecture(choose))
            except SpecError as refusal:
                refusals.append(refusal)
        if not found:
            raise refusals[0]
        return found

    def points(self) -> int:
        """How many ways there are to choose an architecture. Some may be alike, or impossible."""

        def ways(corner: Choose) -> int:
            met: dict[Dimension, Any] = {}
            self.architecture(lambda dimension: met.setdefault(dimension, corner(dimension)))
            return math.prod(len(dimension.values) for dimension in met if dimension.name not in _SHAPES)

        return sum(map(ways, self._corners()))

    def _architecture(self, choose: Choose) -> Architecture:
        def pick(*names: str) -> dict[str, Any]:
            return {name: choose(self.dimensions[name]) for name in names if name in self.dimensions}

        described = pick("family", "layers", "width")
        if described["family"] in BASELINES:
            return _described(**described)
        if described["family"] == "custom":
            kinds = self.dimensions["blocks"].values

            def extra(target: int, source: int) -> str:
                return _BLOCKS[choose(Dimension(f"block_{source + 1}_to_{target + 1}", kinds))]

            described |= pick("pattern") or {"pattern": fill(described.get("layers", DEFAULT_LAYERS), extra)}
        return _described(**described, **pick("inputs", "outputs", "delay", "lookahead"))

    def _corners(self) -> Iterator[Choose]:
        shapes = [self.dimensions[name] for name in _SHAPES if name in self.dimensions]
        for values in product(*(dimension.values for dimension in shapes)):
            fixed = dict(zip(shapes, values, strict=True))
            # Of the kinds of block, "gated" is last in the alphabet and "empty" is first.
            yield lambda dimension, fixed=fixed: fixed.get(dimension, max(dimension.values))  # type: ignore[misc]

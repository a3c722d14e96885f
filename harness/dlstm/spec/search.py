"""The `search` section: its budget, its sampler and pruner, and the architectures that it may propose."""

import math
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache, partial
from itertools import product
from typing import Annotated, Any, NamedTuple, Self, TypeAlias

from dlstm.spec.architecture import BASELINES, DEFAULT_LAYERS, FIELD_RULES, Architecture, params_rule
from dlstm.spec.dimension import MOST_LISTED_VALUES, Dimension, parse_dimension
from dlstm.spec.fields import Options, Rule, choice, fold, number, refuse_unknown, whole
from dlstm.spec.grid import MAX_TRIALS
from dlstm.spec.pattern import EMPTY, FILLED, GATED, fill
from dlstm.spec.train import learning_rate_rule
from dlstm.support.errors import NO_VALUE, SpecError

Choose: TypeAlias = Callable[[Dimension], Any]  # picks one of a dimension's values


class Algorithm(NamedTuple):
    """A sampler or a pruner. Its class is only named here, so that checking a file needs neither Optuna nor SciPy."""

    path: str  # module:Class
    supports_cost: bool  # False if it looks at the score alone

    def load(self) -> Any:
        """Import and return the class."""
        return pkgutil.resolve_name(self.path)


# In each table the default is the first entry, or with a `cost` the first that supports one.
SAMPLERS = {
    "guided": Algorithm("dlstm.search.samplers.guided:GuidedSampler", supports_cost=False),
    "tpe": Algorithm("dlstm.search.samplers.tpe:TpeSampler", supports_cost=True),
    "random": Algorithm("dlstm.search.samplers.random:RandomSampler", supports_cost=True),
}
PRUNERS = {
    "forecast": Algorithm("dlstm.search.pruners.forecast:ForecastPruner", supports_cost=True),
    "median": Algorithm("dlstm.search.pruners.median:MedianPruner", supports_cost=False),
    "halving": Algorithm("dlstm.search.pruners.halving:HalvingPruner", supports_cost=True),
    "optuna": Algorithm("dlstm.search.pruners.median:OptunaDefaultPruner", supports_cost=False),
    "none": Algorithm("dlstm.search.pruners.never:NeverPruner", supports_cost=True),
}
_ALGORITHMS = {"pruner": PRUNERS, "sampler": SAMPLERS}
_DEFAULT_SAMPLER = next(iter(SAMPLERS))
_DEFAULT_PRUNER = next(iter(PRUNERS))

_ALL_TRIALS = "all"
_BLOCK_KINDS = {"empty": EMPTY, "filled": FILLED, "gated": GATED}
_DIMENSION_RULES: dict[str, Rule] = FIELD_RULES | {
    "params": params_rule,
    "learning_rate": learning_rate_rule,
    "blocks": choice(*_BLOCK_KINDS),
}
_EXCLUSIVE_KEYS = (("delay", "lookahead"), ("width", "params"), ("pattern", "layers"), ("pattern", "blocks"))
# A *shape* is a value for each of these. The other dimensions only make an architecture of that shape larger.
_SHAPE_DIMENSIONS = ("family", "layers", "pattern", "inputs", "outputs")
_cached_architecture = lru_cache(maxsize=4096)(Architecture)


def _sampler_rule(field: str, value: Any) -> str:
    return choice(*SAMPLERS)(field, value)


def _pruner_rule(field: str, value: Any) -> str:
    return choice(*PRUNERS)(field, value)


def _trials_rule(field: str, value: Any) -> int | str:
    if isinstance(value, str) and fold(value) == _ALL_TRIALS:
        return _ALL_TRIALS
    try:
        return whole(1, MAX_TRIALS)(field, value)
    except SpecError as error:
        raise SpecError(field, value, f"{error.problem.removesuffix('.')}, or {_ALL_TRIALS}.") from None


def _supporting_cost(algorithms: Mapping[str, Algorithm]) -> list[str]:
    return [name for name, algorithm in algorithms.items() if algorithm.supports_cost]


class Strategy(NamedTuple):
    """The names of a sampler and a pruner, written `sampler+pruner`."""

    sampler: str = _DEFAULT_SAMPLER
    pruner: str = _DEFAULT_PRUNER

    def __str__(self) -> str:
        return f"{self.sampler}+{self.pruner}"


def strategy_rule(field: str, value: Any) -> Strategy:
    """The field rule for `sampler+pruner`."""
    sampler, plus, pruner = str(value).partition("+")
    if not plus:
        raise SpecError(field, value, f"write a sampler and a pruner, as in {Strategy()}.")
    return Strategy(_sampler_rule(field, sampler), _pruner_rule(field, pruner))


@dataclass(frozen=True)
class SearchOptions(Options):
    """The keys of `search` that say how to search. Its other keys are dimensions."""

    trials: Annotated[int | str | None, _trials_rule] = None
    minutes: Annotated[float | None, number(0, 1e7, above=True)] = None
    finalists: Annotated[int, whole(1, MAX_TRIALS)] = 3
    sampler: Annotated[str, _sampler_rule] = _DEFAULT_SAMPLER
    pruner: Annotated[str, _pruner_rule] = _DEFAULT_PRUNER
    cost: Annotated[str | None, choice("params", "flops")] = None
    seed: Annotated[int, whole(0, 2**31)] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trials is None and self.minutes is None:
            raise SpecError("trials", NO_VALUE, f"is missing. Give a number or {_ALL_TRIALS}, or else `minutes`.")
        for field, algorithms in _ALGORITHMS.items():
            name = getattr(self, field)
            if self.cost and not algorithms[name].supports_cost:
                *others, last = _supporting_cost(algorithms)
                remedy = f"With a `cost`, use {', '.join(others)} or {last}."
                raise SpecError(field, name, f"looks at the score alone, so no cheap architecture would win. {remedy}")

    @property
    def exhaustive(self) -> bool:
        """Whether every configuration is trained in full, whatever the sampler and the pruner."""
        return self.trials == _ALL_TRIALS


@dataclass(frozen=True)
class Search:
    """A checked `search` section."""

    options: SearchOptions
    dimensions: Mapping[str, Dimension]

    @classmethod
    def parse(cls, section: Mapping[str, Any]) -> Self:
        """The search that a section describes. Raises SpecError for any mistake in it."""
        option_names = [field.name for field in fields(SearchOptions)]
        refuse_unknown(section, [*option_names, *_DIMENSION_RULES])
        for one, other in _EXCLUSIVE_KEYS:
            if one in section and other in section:
                raise SpecError(other, section[other], f"follows from {one}. Give one of the two.")

        given = {"family": "custom", "blocks": list(_BLOCK_KINDS), **section}
        if "cost" in section:
            for field, algorithms in _ALGORITHMS.items():
                given.setdefault(field, _supporting_cost(algorithms)[0])
        options = SearchOptions.parse({name: given[name] for name in option_names if name in given})
        dimensions = {
            name: parse_dimension(name, given[name], rule, log=name == "learning_rate")
            for name, rule in _DIMENSION_RULES.items()
            if name in given
        }
        for name in ("pattern", "blocks"):
            if name in section and "custom" not in dimensions["family"].values:
                raise SpecError(name, section[name], "applies to the custom family only. Add custom to `family`.")
        if "output_taps" in section and {*BASELINES, "tapped"}.issuperset(dimensions["family"].values):
            problem = "applies neither to a baseline nor to tapped, whose output taps follow from its lookahead."
            raise SpecError("output_taps", section["output_taps"], f"{problem} Add unconstrained to `family`.")

        search = cls(options, dimensions)
        search._refuse_too_many_shapes()
        if not search.extremes:
            search._build(next(search._corners()))  # raises the reason why the first is impossible
        return search

    def architecture(self, choose: Choose) -> Architecture | None:
        """The architecture at one point of the space, or None if its lookahead would be negative.

        Unless `width` is searched, the caller fits the width.
        """
        try:
            return self._build(choose)
        except SpecError:
            return None

    @property
    def extremes(self) -> list[Architecture]:
        """The largest architecture of each possible shape. These have the most lookahead and need the most memory."""
        return [architecture for _, architecture in self._possible_corners]

    def has_possible_point(self, point: Mapping[Dimension, Any]) -> bool:
        """Whether any point with the family and the layers of `point` is possible."""
        return self._family_and_layers(partial(_given_or_largest, point)) in self._possible_families_and_layers

    def point_count(self) -> int:
        """How many ways there are to choose an architecture. Some may be alike, or impossible."""
        return sum(self._points_with_shape_of(corner) for corner in self._corners())

    def _build(self, choose: Choose) -> Architecture:
        def chosen(*names: str) -> dict[str, Any]:
            return {name: choose(self.dimensions[name]) for name in names if name in self.dimensions}

        def chosen_block(target: int, source: int) -> str:
            block = Dimension(f"block_{source + 1}_to_{target + 1}", self.dimensions["blocks"].values)
            return _BLOCK_KINDS[choose(block)]

        arguments = chosen("family", "layers", "width", "input_taps")
        if arguments["family"] in BASELINES:
            return _cached_architecture(**arguments)
        if arguments["family"] == "custom":
            if "pattern" in self.dimensions:
                arguments |= chosen("pattern")
            else:
                arguments["pattern"] = fill(arguments.get("layers", DEFAULT_LAYERS), chosen_block)
        arguments |= chosen("inputs", "outputs", "delay", "lookahead")
        if arguments["family"] != "tapped":  # whose output taps follow from its lookahead
            arguments |= chosen("output_taps")
        return _cached_architecture(**arguments)

    @property
    def _shape_dimensions(self) -> list[Dimension]:
        return [self.dimensions[name] for name in _SHAPE_DIMENSIONS if name in self.dimensions]

    def _refuse_too_many_shapes(self) -> None:
        """Only a list of patterns can be long enough."""
        shapes = math.prod(len(dimension.values) for dimension in self._shape_dimensions)
        if shapes > MOST_LISTED_VALUES:
            problem = f"makes {shapes:,} shapes with family, inputs and outputs; the limit is {MOST_LISTED_VALUES:,}."
            raise SpecError("pattern", NO_VALUE, f"{problem} Shorten the list, or give `layers` in its place.")

    def _corners(self) -> Iterator[Choose]:
        """For each shape, its *corner*: the point with the largest value in every other dimension."""
        dimensions = self._shape_dimensions
        for values in product(*(dimension.values for dimension in dimensions)):
            yield partial(_given_or_largest, dict(zip(dimensions, values, strict=True)))

    @cached_property
    def _possible_corners(self) -> list[tuple[Choose, Architecture]]:
        built = ((corner, self.architecture(corner)) for corner in self._corners())
        return [(corner, architecture) for corner, architecture in built if architecture is not None]

    @cached_property
    def _possible_families_and_layers(self) -> set[tuple[Any, ...]]:
        return {self._family_and_layers(corner) for corner, _ in self._possible_corners}

    def _family_and_layers(self, choose: Choose) -> tuple[Any, ...]:
        return tuple(choose(self.dimensions[name]) for name in ("family", "layers") if name in self.dimensions)

    def _points_with_shape_of(self, corner: Choose) -> int:
        counts = []

        def choose_and_count(dimension: Dimension) -> Any:
            if dimension.name not in _SHAPE_DIMENSIONS:
                counts.append(len(dimension.values))
            return corner(dimension)

        self.architecture(choose_and_count)
        return math.prod(counts)


def _given_or_largest(given: Mapping[Dimension, Any], dimension: Dimension) -> Any:
    # The kinds of block grow in the order of the alphabet too: empty, filled, gated.
    return given.get(dimension, dimension.largest)

"""The `search` section: its budget, and the architectures that it may propose."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import product
from typing import Annotated, Any, Self

from dlstm.spec.architecture import BASELINES, DEFAULT_LAYERS, FIELD_RULES, Architecture, params_rule
from dlstm.spec.dimension import Dimension, parse_dimension
from dlstm.spec.errors import SpecError
from dlstm.spec.fields import Options, Rule, choice, refuse_unknown, whole
from dlstm.spec.grid import MAX_TRIALS
from dlstm.spec.pattern import EMPTY, FILLED, GATED, fill
from dlstm.spec.train import learning_rate_rule

Choose = Callable[[Dimension], Any]

_BLOCKS = {"empty": EMPTY, "filled": FILLED, "gated": GATED}
_RULES: dict[str, Rule] = FIELD_RULES | {
    "params": params_rule,
    "learning_rate": learning_rate_rule,
    "blocks": choice(*_BLOCKS),
}


@dataclass(frozen=True)
class SearchOptions(Options):
    trials: Annotated[int, whole(1, MAX_TRIALS)]
    finalists: Annotated[int, whole(1, MAX_TRIALS)] = 3
    pruner: Annotated[str, choice("median", "none")] = "median"
    seed: Annotated[int, whole(0, 2**31)] = 0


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
        search = cls(
            SearchOptions.parse({name: section[name] for name in option_names if name in section}),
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

    def _architecture(self, choose: Choose) -> Architecture:
        def pick(*names: str) -> dict[str, Any]:
            return {name: choose(self.dimensions[name]) for name in names if name in self.dimensions}

        described = pick("family", "layers", "width")
        if described["family"] in BASELINES:
            return Architecture(**described)
        if described["family"] == "custom":
            kinds = self.dimensions["blocks"].values

            def extra(target: int, source: int) -> str:
                return _BLOCKS[choose(Dimension(f"block_{source + 1}_to_{target + 1}", kinds))]

            described |= pick("pattern") or {"pattern": fill(described.get("layers", DEFAULT_LAYERS), extra)}
        return Architecture(**described, **pick("inputs", "outputs", "delay", "lookahead"))

    def _corners(self) -> Iterator[Choose]:
        shapes = [
            self.dimensions[n] for n in ("family", "layers", "pattern", "inputs", "outputs") if n in self.dimensions
        ]
        for values in product(*(dimension.values for dimension in shapes)):
            fixed = dict(zip(shapes, values, strict=True))
            # Of the kinds of block, "gated" is last in the alphabet and "empty" is first.
            yield lambda dimension, fixed=fixed: fixed.get(dimension, max(dimension.values))  # type: ignore[misc]

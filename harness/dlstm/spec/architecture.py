"""The description of one network. Equal networks have equal descriptions, however they were written."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from dlstm.spec.fields import Rule, choice, match_keys, whole
from dlstm.spec.pattern import EMPTY, FILLED, GATED, MAX_LAYERS, checked_pattern, hops, links, uniform
from dlstm.spec.wiring import Wiring
from dlstm.support.errors import NO_VALUE, SpecError

MAX_WIDTH = 1_000_000
MAX_DELAY = 100_000
DEFAULT_LAYERS = 3  # the least depth at which all the families differ
params_rule = whole(1, 10**12)


class _Family(NamedTuple):
    """How a family fills in a description."""

    below: str
    above: str
    inputs: str = "first"
    outputs: str = "last"
    layers: int = DEFAULT_LAYERS

    def pattern(self, layers: int) -> str:
        return uniform(layers, below=self.below, above=self.above)


# Where two families give the same network, the earlier one names it.
_FAMILIES = {
    "constrained": _Family(EMPTY, EMPTY),
    "skip": _Family(FILLED, EMPTY),
    "feedback": _Family(EMPTY, FILLED),
    "gated-feedback": _Family(EMPTY, GATED),
    "unconstrained": _Family(FILLED, FILLED, "all", "all", layers=1),
}
_CUSTOM = _Family(EMPTY, EMPTY)
BASELINES = ("stacked", "bidirectional")
FAMILIES = (*_FAMILIES, "custom", *BASELINES)


def _lookahead(field: str, value: Any) -> int:
    if isinstance(value, int) and value < 0:
        raise SpecError(field, value, "an output would be read before its own input reaches it. Use 0 or more.")
    return whole(0, MAX_DELAY)(field, value)


FIELD_RULES: dict[str, Rule] = {
    "family": choice(*FAMILIES),
    "layers": whole(1, MAX_LAYERS),
    "width": whole(1, MAX_WIDTH),
    "delay": whole(0, MAX_DELAY),
    "lookahead": _lookahead,
    "pattern": checked_pattern,
    "inputs": choice("first", "all"),
    "outputs": choice("last", "all"),
}


@dataclass(frozen=True, init=False)
class Architecture:
    """A d-LSTM or a baseline.

    Give `delay` or `lookahead`, not both; with neither, the lookahead is 0. Every field is filled in on
    creation, and `family` becomes the simplest one that describes the network: a `custom` pattern that
    equals `skip` is `skip`.
    """

    family: str
    layers: int
    width: int
    delay: int
    lookahead: int | None  # None: unbounded
    pattern: str | None  # None, with `inputs` and `outputs`, for a baseline
    inputs: str | None
    outputs: str | None

    def __init__(
        self,
        family: str | None = None,
        *,
        layers: int | None = None,
        width: int = 64,
        delay: int | None = None,
        lookahead: int | None = None,
        pattern: str | None = None,
        inputs: str | None = None,
        outputs: str | None = None,
    ) -> None:
        typed = zip(FIELD_RULES, (family, layers, width, delay, lookahead, pattern, inputs, outputs), strict=True)
        given = {name: FIELD_RULES[name](name, value) for name, value in typed if value is not None}
        if family is None and pattern is None:
            raise SpecError("family", NO_VALUE, f"is missing. Use one of: {', '.join(FAMILIES)}.")
        given.setdefault("family", "custom")
        described = _baseline(given) if given["family"] in BASELINES else _delayed(given)
        vars(self).update(described, width=FIELD_RULES["width"]("width", width))

    @classmethod
    def parse(cls, section: Mapping[str, Any]) -> Self:
        return cls(**match_keys(section, FIELD_RULES))

    @property
    def name(self) -> str:
        """Such as `skip-3x32-d4`. Two architectures have the same name only if they are equal."""
        parts = [self.family, f"{self.layers}x{self.width}"]
        if self.pattern is not None:
            usual = _FAMILIES.get(self.family, _CUSTOM)
            parts.append(f"d{self.delay}")
            parts += [self.pattern] * (self.family == "custom")
            parts += [f"in:{self.inputs}"] * (self.inputs != usual.inputs)
            parts += [f"out:{self.outputs}"] * (self.outputs != usual.outputs)
        return "-".join(parts)

    @property
    def output_size(self) -> int:
        """The features that the network returns for each position."""
        if self.family == "bidirectional":
            return 2 * self.width
        return self.width * (self.layers if self.outputs == "all" else 1)

    def arguments(self) -> dict[str, Any]:
        """The keywords that make this architecture again."""
        return {name: value for name, value in vars(self).items() if name != "lookahead" and value is not None}

    def resized(self, width: int) -> Self:
        return self.parse(self.arguments() | {"width": width})

    def rewired(self, pattern: str) -> Self:
        """With other blocks, at the same width and delay."""
        return self.parse(self.arguments() | {"family": "custom", "pattern": pattern})

    def wirings(self, input_size: int) -> tuple[Wiring, ...]:
        """The recurrences that compute the network: one, or for a Bi-LSTM one for each layer and direction."""
        if self.family == "bidirectional":
            return tuple(
                Wiring(2 * self.width if layer else input_size, self.width, FILLED, (0,), (0,), 0, (0,), reverse)
                for layer in range(self.layers)
                for reverse in (False, True)
            )
        if self.pattern is None:  # Theorem 2: a stack is the constrained d-LSTM that has no lookahead
            return Architecture("constrained", layers=self.layers, width=self.width).wirings(input_size)
        readers, writers = _ends(self.layers, self.inputs, self.outputs)
        hold = hops(readers, links(self.pattern))
        return (Wiring(input_size, self.width, self.pattern, readers, writers, self.delay, hold),)

    def parameter_count(self, input_size: int, targets: int = 0) -> int:
        """Live parameters, with those of a linear read-out of `targets` values."""
        return sum(wiring.parameter_count for wiring in self.wirings(input_size)) + (self.output_size + 1) * targets

    def flops(self, input_size: int, targets: int = 0) -> int:
        """For one step of one sequence: a multiplication and an addition for each weight but the biases."""
        biases = sum(4 * wiring.layers * wiring.width for wiring in self.wirings(input_size)) + targets
        return 2 * (self.parameter_count(input_size, targets) - biases - (self.pattern or "").count(GATED))

    def fitted(self, params: int, input_size: int, targets: int = 0) -> Self:
        """This architecture at the width whose parameter count is nearest to `params`."""

        def excess(width: int) -> int:
            return self.resized(width).parameter_count(input_size, targets) - params

        # No network has fewer than 4 * width^2 parameters.
        enough = bisect_left(range(int(params**0.5) // 2 + 2), 0, lo=1, key=excess)
        return self.resized(min(max(enough - 1, 1), enough, key=lambda width: abs(excess(width))))


def _ends(layers: int, inputs: str | None, outputs: str | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The layers that read x, and those that the read-out reads."""
    every = tuple(range(layers))
    return every if inputs == "all" else every[:1], every if outputs == "all" else every[-1:]


def _baseline(given: dict[str, Any]) -> dict[str, Any]:
    family = given["family"]
    described = {
        "family": family,
        "layers": given.get("layers", 1),
        "delay": 0,
        "lookahead": 0 if family == "stacked" else None,
        "pattern": None,
        "inputs": None,
        "outputs": None,
    }
    for name, value in described.items():
        if given.get(name, value) != value:
            remedy = f"Remove it, or list {family} apart from the d-LSTM families."
            raise SpecError(name, given[name], f"the {family} baseline takes no {name}. {remedy}")
    return described


def _delayed(given: dict[str, Any]) -> dict[str, Any]:
    pattern = _pattern(given)
    layers = pattern.count("/") + 1
    usual = _FAMILIES.get(given["family"], _CUSTOM)
    inputs, outputs = given.get("inputs", usual.inputs), given.get("outputs", usual.outputs)
    if layers == 1:
        inputs = outputs = "all"
    readers, writers = _ends(layers, inputs, outputs)
    distance = hops(readers, links(pattern))
    depth = min(distance[layer] for layer in writers)

    if "delay" in given and "lookahead" in given:
        raise SpecError("lookahead", given["lookahead"], "follows from the delay. Give delay or lookahead, not both.")
    delay = given.get("delay", depth + given.get("lookahead", 0))
    if delay < depth:
        problem = f"the input needs {depth} steps to cross {pattern}, so the lookahead would be {delay - depth}."
        raise SpecError("delay", delay, f"{problem} Use a delay of at least {depth}, or give lookahead instead.")

    alike = [name for name, family in _FAMILIES.items() if family.pattern(layers) == pattern]
    exact = [name for name in alike if (_FAMILIES[name].inputs, _FAMILIES[name].outputs) == (inputs, outputs)]
    return {
        "family": (exact or alike or ["custom"])[0],
        "layers": layers,
        "delay": delay,
        "lookahead": delay - depth,
        "pattern": pattern,
        "inputs": inputs,
        "outputs": outputs,
    }


def _pattern(given: dict[str, Any]) -> str:
    family, pattern = given["family"], given.get("pattern")
    if pattern is None:
        if family == "custom":
            raise SpecError("pattern", NO_VALUE, "is missing. A custom architecture needs one, such as x../xx./gxx.")
        return _FAMILIES[family].pattern(given.get("layers", _FAMILIES[family].layers))
    layers = pattern.count("/") + 1
    if given.get("layers", layers) != layers:
        raise SpecError("layers", given["layers"], f"the pattern {pattern} has {layers} layers. Leave layers out.")
    if family != "custom" and pattern != _FAMILIES[family].pattern(layers):
        raise SpecError("pattern", pattern, f"is not the {family} pattern. Use family: custom, or leave it out.")
    return pattern

"""The description of one network. Equal networks have equal descriptions, however they were written."""

from bisect import bisect_left
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from dlstm.spec.fields import Rule, choice, match_keys, whole
from dlstm.spec.pattern import EMPTY, FILLED, GATED, MAX_LAYERS, checked_pattern, hops, links, uniform
from dlstm.spec.wiring import Taps, Wiring
from dlstm.support.errors import NO_VALUE, SpecError

MAX_WIDTH = 1_000_000
MAX_DELAY = 100_000
MAX_TAPS = MAX_DELAY + 1
DEFAULT_LAYERS = 3  # the least depth at which all the families differ
params_rule = whole(1, 10**12)


class _Family(NamedTuple):
    """The blocks of a family of d-LSTMs, and its defaults."""

    below: str  # the kind of the extra blocks below the diagonal
    above: str
    inputs: str = "first"
    outputs: str = "last"
    layers: int = DEFAULT_LAYERS

    def pattern(self, layers: int) -> str:
        """The family's pattern at this depth."""
        return uniform(layers, below=self.below, above=self.above)


# Where two families give the same network, the earlier one names it.
_FAMILIES = {
    "constrained": _Family(EMPTY, EMPTY),
    "skip": _Family(FILLED, EMPTY),
    "feedback": _Family(EMPTY, FILLED),
    "gated-feedback": _Family(EMPTY, GATED),
    "unconstrained": _Family(FILLED, FILLED, "all", "all", layers=1),
    "tapped": _Family(FILLED, FILLED, "all", "all", layers=1),  # only its output taps set it apart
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
    "input_taps": whole(1, MAX_TAPS),
    "output_taps": whole(1, MAX_TAPS),
}


@dataclass(frozen=True, init=False)
class Architecture:
    """The description of a d-LSTM or of a baseline.

    Every field is filled in on creation, and `family` becomes the simplest one that describes the network: a `custom`
    pattern that equals `skip` is `skip`.

    Args:
        family: A d-LSTM (`constrained`, `skip`, `feedback`, `gated-feedback`, `unconstrained`, `tapped` or `custom`),
            or a baseline (`stacked` or `bidirectional`). It may be left out where there is a `pattern`. `tapped` is an
            unconstrained layer whose `output_taps` is its lookahead + 1.
        layers: The number of layers. By default 1 for `unconstrained`, `tapped` and the baselines, and otherwise 3.
        width: The number of units in each layer, and in each direction of a Bi-LSTM.
        delay: How many steps after a position's input its output is read.
        lookahead: How many later inputs each output can depend on. Give this or `delay`. With neither, it is 0.
        pattern: A row for each layer and a column for each layer that it may read, such as `x../xx./gxx`. A block is
            filled (`x`), gated (`g`) or empty (`.`).
        inputs: Which layers read the input: `first` or `all`.
        outputs: Which layers make up the output: `last` or `all`.
        input_taps: How many of the latest inputs each step reads, with zeros before the start. By default 1.
        output_taps: How many of the latest states each output is made of: those from step
            t + delay - output_taps + 1 to step t + delay. By default 1, and always 1 for a baseline.

    Example:
        >>> architecture = dlstm.Architecture("skip", width=32, delay=4)
        >>> architecture.name, architecture.pattern, architecture.lookahead
        ('skip-3x32-d4', 'x../xx./xxx', 3)
        >>> dlstm.Architecture("unconstrained", width=32, lookahead=4, output_taps=5).name
        'tapped-1x32-d4'
    """

    family: str
    layers: int
    width: int
    delay: int
    lookahead: int | None  # None: unbounded
    pattern: str | None  # None, with `inputs` and `outputs`, for a baseline
    inputs: str | None
    outputs: str | None
    input_taps: int
    output_taps: int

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
        input_taps: int | None = None,
        output_taps: int | None = None,
    ) -> None:
        values = (family, layers, width, delay, lookahead, pattern, inputs, outputs, input_taps, output_taps)
        typed = zip(FIELD_RULES, values, strict=True)
        given = {name: FIELD_RULES[name](name, value) for name, value in typed if value is not None}
        if family is None and pattern is None:
            raise SpecError("family", NO_VALUE, f"is missing. Use one of: {', '.join(FAMILIES)}.")
        given.setdefault("family", "custom")
        described = _baseline(given) if given["family"] in BASELINES else _delayed(given)
        vars(self).update(described, width=FIELD_RULES["width"]("width", width))

    @classmethod
    def parse(cls, section: Mapping[str, Any]) -> Self:
        """The architecture that a section of a sweep file describes."""
        return cls(**match_keys(section, FIELD_RULES))

    @property
    def name(self) -> str:
        """A name such as `skip-3x32-d4`. Two architectures have the same name only if they are equal."""
        parts = [self.family, f"{self.layers}x{self.width}"]
        if self.pattern is not None:
            usual = _FAMILIES.get(self.family, _CUSTOM)
            parts.append(f"d{self.delay}")
            if self.family == "custom":
                parts.append(self.pattern)
            if self.inputs != usual.inputs:
                parts.append(f"in:{self.inputs}")
            if self.outputs != usual.outputs:
                parts.append(f"out:{self.outputs}")
        if self.input_taps > 1:
            parts.append(f"input_taps:{self.input_taps}")
        if self.output_taps > 1 and self.family != "tapped":
            parts.append(f"output_taps:{self.output_taps}")
        return "-".join(parts)

    @property
    def taps(self) -> Taps:
        """The lengths of the two delay lines."""
        return Taps(self.input_taps, self.output_taps)

    @property
    def output_size(self) -> int:
        """The number of features that the network returns for each position."""
        return self.output_taps * self.state_size

    @property
    def state_size(self) -> int:
        """The number of features in one output tap: the units of the output layers."""
        if self.family == "bidirectional":
            return 2 * self.width
        return self.width * (self.layers if self.outputs == "all" else 1)

    def arguments(self) -> dict[str, Any]:
        """The keywords that make this architecture again."""
        given = {name: value for name, value in vars(self).items() if name != "lookahead" and value is not None}
        return {name: value for name, value in given.items() if not (name.endswith("_taps") and value == 1)}

    def resized(self, width: int) -> Self:
        """This architecture at another width."""
        resized = copy(self)  # no other field depends on the width
        vars(resized)["width"] = FIELD_RULES["width"]("width", width)
        return resized

    def rewired(self, pattern: str) -> Self:
        """This architecture with other blocks, at the same width, delay and taps."""
        return self.parse(self.arguments() | {"family": "custom", "pattern": pattern})

    def wirings(self, input_size: int) -> tuple[Wiring, ...]:
        """The recurrences that compute the network: one, or for a Bi-LSTM one for each layer and direction."""
        tapped_size = self.input_taps * input_size
        if self.family == "bidirectional":
            both_directions = 2 * self.width  # what each later layer reads
            layer_input_sizes = [tapped_size if layer == 0 else both_directions for layer in range(self.layers)]
            return tuple(
                Wiring(size, self.width, FILLED, (0,), (0,), delay=0, hold=(0,), reverse=reverse)
                for size in layer_input_sizes
                for reverse in (False, True)
            )
        if self.pattern is None:  # the paper's Theorem 2: a stack is the constrained d-LSTM that has no lookahead
            return Architecture("constrained", layers=self.layers, width=self.width).wirings(tapped_size)
        input_layers, output_layers = _ends(self.layers, self.inputs, self.outputs)
        hold = hops(input_layers, links(self.pattern))
        return (Wiring(tapped_size, self.width, self.pattern, input_layers, output_layers, self.delay, hold),)

    def parameter_count(self, input_size: int, targets: int = 0) -> int:
        """The number of parameters, with those of a linear read-out of `targets` values. Empty blocks have none.

        A read-out has a weight for each tap, unit and target. With more than 8 targets and several output taps, it has
        one for each tap and unit, and then one for each unit and target.
        """
        if self.taps.is_factorised(targets):
            readout_weights = self.output_size + self.state_size * targets
        else:
            readout_weights = self.output_size * targets
        return sum(wiring.parameter_count for wiring in self.wirings(input_size)) + readout_weights + targets

    def flops(self, input_size: int, targets: int = 0) -> int:
        """The operations in one step of one sequence: a multiplication and an addition for each weight."""
        cell_biases = sum(4 * wiring.layers * wiring.width for wiring in self.wirings(input_size))
        gate_biases = 0 if self.pattern is None else self.pattern.count(GATED)
        return 2 * (self.parameter_count(input_size, targets) - cell_biases - gate_biases - targets)

    def fitted(self, params: int, input_size: int, targets: int = 0) -> Self:
        """This architecture at the width whose parameter count is nearest to `params`."""

        def excess(width: int) -> int:
            return self.resized(width).parameter_count(input_size, targets) - params

        widths = range(int(params**0.5) // 2 + 2)  # no network has fewer than 4 * width^2 parameters
        just_above = bisect_left(widths, 0, lo=1, key=excess)
        just_below = max(just_above - 1, 1)
        return self.resized(min(just_below, just_above, key=lambda width: abs(excess(width))))


def _ends(layers: int, inputs: str | None, outputs: str | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The layers that read x, and those that the read-out reads."""
    every = tuple(range(layers))
    input_layers = every if inputs == "all" else every[:1]
    output_layers = every if outputs == "all" else every[-1:]
    return input_layers, output_layers


def _baseline(given: dict[str, Any]) -> dict[str, Any]:
    """Every field of a baseline but its width."""
    family = given["family"]
    described = {
        "family": family,
        "layers": given.get("layers", 1),
        "delay": 0,
        "lookahead": 0 if family == "stacked" else None,
        "pattern": None,
        "inputs": None,
        "outputs": None,
        "input_taps": given.get("input_taps", 1),
        "output_taps": 1,
    }
    for name, value in described.items():
        if given.get(name, value) != value:
            remedy = f"Remove it, or list {family} apart from the d-LSTM families."
            raise SpecError(name, given[name], f"the {family} baseline takes no {name}. {remedy}")
    return described


def _delayed(given: dict[str, Any]) -> dict[str, Any]:
    """Every field of a d-LSTM but its width."""
    pattern = _pattern(given)
    layers = pattern.count("/") + 1
    usual = _FAMILIES.get(given["family"], _CUSTOM)
    inputs = given.get("inputs", usual.inputs)
    outputs = given.get("outputs", usual.outputs)
    if layers == 1:  # the one layer is both the first and the last
        inputs = outputs = "all"
    input_layers, output_layers = _ends(layers, inputs, outputs)
    distance = hops(input_layers, links(pattern))
    depth = min(distance[layer] for layer in output_layers)

    if "delay" in given and "lookahead" in given:
        raise SpecError("lookahead", given["lookahead"], "follows from the delay. Give delay or lookahead, not both.")
    delay = given.get("delay", depth + given.get("lookahead", 0))
    if delay < depth:
        problem = f"the input needs {depth} steps to cross {pattern}, so the lookahead would be {delay - depth}."
        raise SpecError("delay", delay, f"{problem} Use a delay of at least {depth}, or give lookahead instead.")

    lookahead = delay - depth
    output_taps = _output_taps(given, lookahead)
    is_tapped = layers == 1 and lookahead > 0 and output_taps == lookahead + 1
    return {
        "family": "tapped" if is_tapped else _simplest_family(pattern, inputs, outputs),
        "layers": layers,
        "delay": delay,
        "lookahead": lookahead,
        "pattern": pattern,
        "inputs": inputs,
        "outputs": outputs,
        "input_taps": given.get("input_taps", 1),
        "output_taps": output_taps,
    }


def _output_taps(given: dict[str, Any], lookahead: int) -> int:
    """The output taps of a d-LSTM: those given, or for the family `tapped` one more than the lookahead."""
    if given["family"] != "tapped":
        return int(given.get("output_taps", 1))
    if given.get("output_taps", lookahead + 1) != lookahead + 1:
        problem = f"a tapped network with lookahead {lookahead} has {lookahead + 1} output taps."
        raise SpecError("output_taps", given["output_taps"], f"{problem} Remove it, or use family: unconstrained.")
    return lookahead + 1


def _simplest_family(pattern: str, inputs: str, outputs: str) -> str:
    """The first family that has this pattern, preferring one whose defaults are these inputs and outputs."""
    layers = pattern.count("/") + 1
    alike = [name for name, family in _FAMILIES.items() if family.pattern(layers) == pattern]
    for name in alike:
        if (_FAMILIES[name].inputs, _FAMILIES[name].outputs) == (inputs, outputs):
            return name
    return alike[0] if alike else "custom"


def _pattern(given: dict[str, Any]) -> str:
    """The pattern of a d-LSTM: the one given, if it agrees with `family` and `layers`, or else the family's."""
    family = given["family"]
    pattern = given.get("pattern")
    if pattern is None:
        if family == "custom":
            raise SpecError("pattern", NO_VALUE, "is missing. A custom architecture needs one, such as x../xx./gxx.")
        return _FAMILIES[family].pattern(given.get("layers", _FAMILIES[family].layers))
    layers = pattern.count("/") + 1
    if given.get("layers", layers) != layers:
        raise SpecError("layers", given["layers"], f"the pattern {pattern} has {layers} layers. Leave layers out.")
    if family != "custom" and pattern != _FAMILIES[family].pattern(layers):
        raise SpecError(
            "pattern", pattern, f"is not the {family} pattern. Use family: custom, or leave the family out."
        )
    return pattern

"""One recurrence, spelled out for the back ends: which layer reads which, by which rows of the weights, and when."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dlstm.spec.pattern import EMPTY, GATED, hops, links, uniform

INPUT = -1  # stands for x, where a source is otherwise a layer
MOST_FULL_OUTPUTS = 8  # with more, a full read-out of many taps would leave few parameters for the layers


class Taps(NamedTuple):
    """The lengths of the delay lines around a network's recurrence. A length of 1 is no line."""

    input: int = 1  # each step reads this many of the latest inputs
    output: int = 1  # each answer is read from this many of the latest states

    def is_factorised(self, outputs: int) -> bool:
        """Whether a read-out of `outputs` values first sums each unit's taps, with a weight for each unit and tap."""
        return self.output > 1 and outputs > MOST_FULL_OUTPUTS


NO_TAPS = Taps()


@dataclass(frozen=True)
class Span:
    """The rows of `weight` through which a layer reads one source: another layer's h, or x (`INPUT`).

    A gated span also has `gate`, its part of `gate_weight`: weights for the layer below (x, for the
    first layer), then for the target layer itself, then a bias.
    """

    target: int
    source: int
    rows: slice
    gate: slice | None

    @property
    def size(self) -> int:
        """The number of rows, which is the size of the source."""
        return self.rows.stop - self.rows.start


@dataclass(frozen=True)
class Wiring:
    """The layers of one recurrence, their connections, and the layout of their weights."""

    input_size: int  # what each step reads, with all the input taps
    width: int  # of each layer
    pattern: str
    input_layers: tuple[int, ...]  # those that read x
    output_layers: tuple[int, ...]  # those whose h is the output
    delay: int  # the output for a position is read this many steps after its input
    hold: tuple[int, ...]  # each layer keeps its initial state for this many steps
    reverse: bool = False  # read each sequence from its own end

    @property
    def layers(self) -> int:
        """The number of layers."""
        return len(self.hold)

    @cached_property
    def output_size(self) -> int:
        """The number of features in the output at each step."""
        return len(self.output_layers) * self.width

    @cached_property
    def depth(self) -> int:
        """The steps that an input needs to reach an output layer. The rest of the delay is lookahead."""
        distance = hops(self.input_layers, links(self.pattern))
        return min(distance[layer] for layer in self.output_layers)

    @cached_property
    def is_stack(self) -> bool:
        """Whether this is a stacked LSTM, perhaps read late."""
        return (
            self.pattern == uniform(self.layers)
            and self.input_layers == (0,)
            and self.output_layers == (self.layers - 1,)
            and self.hold == tuple(range(self.layers))
        )

    @cached_property
    def drain(self) -> tuple[int, ...]:
        """For each layer, its distance from an output layer: that many of its last steps cannot reach an output."""
        return hops(self.output_layers, ((source, target) for target, source in links(self.pattern)))

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        """Every span in the order of the weight's rows: by target, and for each target x first, then by source."""
        spans: list[Span] = []
        row = 0
        gate_start = 0
        for target, cells in enumerate(self.pattern.split("/")):
            sources = [source for source, cell in enumerate(cells) if cell != EMPTY]
            if target in self.input_layers:
                sources.insert(0, INPUT)
            for source in sources:
                gate = None
                if source != INPUT and cells[source] == GATED:
                    gate = slice(gate_start, gate_start + self._size_of(target - 1) + self.width + 1)
                    gate_start = gate.stop
                spans.append(Span(target, source, slice(row, row + self._size_of(source)), gate))
                row += self._size_of(source)
        return tuple(spans)

    @cached_property
    def blocks(self) -> tuple[Span, ...]:
        """The non-empty blocks of the recurrent matrix."""
        return tuple(span for span in self.spans if span.source != INPUT)

    def spans_into(self, target: int) -> tuple[Span, ...]:
        """The spans through which one layer reads its sources."""
        return tuple(span for span in self.spans if span.target == target)

    @property
    def weight_rows(self) -> int:
        """The number of rows of `weight`."""
        return self.spans[-1].rows.stop

    @cached_property
    def gate_size(self) -> int:
        """The length of `gate_weight`."""
        return max((span.gate.stop for span in self.spans if span.gate), default=0)

    @property
    def parameter_count(self) -> int:
        """The number of weights and biases, with those of the blocks' gates."""
        return (self.weight_rows + self.layers) * 4 * self.width + self.gate_size

    def _size_of(self, source: int) -> int:
        return self.input_size if source == INPUT else self.width

"""A trained model: its encoding of each step, its network, and its read-out."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dlstm.models.readout import Readout
from dlstm.models.reference import cell, recurrence
from dlstm.models.streaming import Stream
from dlstm.models.taps import output_history, side_by_side, tapped_inputs
from dlstm.spec.wiring import NO_TAPS, Taps, Wiring
from dlstm.trained.standalone.answers import AnswerDecoder

# From one item of a sequence to its features, and whether a new series starts with it.
StepEncoder = Callable[[Any], tuple[Tensor, bool]]


class ExportedRecurrence(nn.Module):
    """One d-LSTM, or one layer and direction of a Bi-LSTM. Its tensors are those in `weights` under `prefix`."""

    def __init__(self, wiring: Mapping[str, Any], taps: Taps, weights: Mapping[str, Tensor], prefix: str) -> None:
        super().__init__()
        fields: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each for name, each in wiring.items()
        }
        self.wiring = Wiring(**fields)
        self.taps = taps
        self.weight = nn.Parameter(weights[f"{prefix}.weight"])
        self.bias = nn.Parameter(weights[f"{prefix}.bias"])
        self.gate_weight = nn.Parameter(weights.get(f"{prefix}.gate_weight", torch.zeros(0)))

    def forward(self, x: Tensor) -> Tensor:
        """(steps, features) -> (steps, output_size)."""
        run = partial(recurrence, state=None, weight=self.weight, bias=self.bias, gate_weight=self.gate_weight)
        return side_by_side(output_history(run, self.wiring, self.taps, x[None], None, None), self.taps.output)[0]

    def stream(self) -> Stream:
        """A new sequence that arrives one step at a time."""
        return Stream(self.wiring, self.taps, partial(cell, self.wiring, self.weight, self.bias, self.gate_weight))


class ExportedNetwork(nn.ModuleList):
    """One recurrence, or for a Bi-LSTM a pair for each layer."""

    def __init__(self, described: Mapping[str, Any], weights: Mapping[str, Tensor], name: str) -> None:
        super().__init__()
        wirings = described["wirings"]
        self.taps = Taps(**described["taps"])
        if len(wirings) == 1:
            self.append(ExportedRecurrence(wirings[0], self.taps, weights, name))
        else:
            for index, wiring in enumerate(wirings):
                self.append(ExportedRecurrence(wiring, NO_TAPS, weights, f"{name}.directions.{index}"))

    def forward(self, x: Tensor) -> Tensor:
        """(steps, features) -> (steps, output_size)."""
        recurrences = list(self)
        if len(recurrences) == 1:
            return recurrences[0](x)
        x = tapped_inputs(x[None], self.taps.input)[0]
        for first in range(0, len(recurrences), 2):
            x = torch.cat([direction(x) for direction in recurrences[first : first + 2]], dim=1)
        return x


class NumbersModel(nn.Module):
    """A model whose sequences are numbers, shaped (steps, features). Other kinds override `encode`."""

    def __init__(self, folder: str | Path = Path(__file__).parent, weights: Any = None) -> None:
        super().__init__()
        self.config = json.loads((Path(folder) / "config.json").read_bytes())
        self.weights: Any = weights or torch.load(Path(folder) / "weights.pt", weights_only=True)
        self.codebook = self.config["codebook"]
        self.lookahead = self.config["lookahead"]
        self.network = ExportedNetwork(self.config["networks"]["network"], self.weights, "network")
        outputs = len(self.weights["readout.bias"])
        self.readout = Readout(self.config["state_size"], self.network.taps, self.lookahead or 0, outputs)
        self.readout.load_state_dict({name: self.weights[f"readout.{name}"] for name in self.readout.state_dict()})
        self.decoder = AnswerDecoder(self.config["objective"], self.codebook.get("classes"))

    def forward(self, sequence: Iterable[Any]) -> Tensor:
        """(steps, outputs): the classes' logits, or the number in the target's own units."""
        items = list(sequence)
        if not items:
            return torch.zeros(0, self.readout.out_features)
        return self.decoder.in_own_units(self.readout(self.states(items)))

    @torch.no_grad()
    def predict(self, sequence: Iterable[Any]) -> list[Any]:
        """One answer for each step."""
        return self.decoder.answers(self(sequence))

    def stream(self) -> "AnswerStream":
        """A new sequence that arrives one step at a time."""
        if self.lookahead is None:
            raise ValueError("A Bi-LSTM needs a sequence's end before its first answer, so it cannot stream.")
        return AnswerStream(self)

    def states(self, items: Sequence[Any]) -> Tensor:
        """What the network gives the read-out for each step."""
        return self.network(torch.stack([self.encode(item) for item in items]))

    def encode(self, item: Any) -> Tensor:
        """One step's features."""
        return torch.as_tensor(item, dtype=torch.float32).flatten()

    def step_encoder(self) -> StepEncoder:
        """What encodes the items of one stream."""
        return lambda item: (self.encode(item), False)


class AnswerStream:
    """Gives each answer `lookahead` items after its own."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._encode = model.step_encoder()
        self._stream = model.network[0].stream()
        self._ready: deque[Tensor] = deque()
        self._items = 0

    def step(self, item: Any) -> Any:
        """Take the next item. Returns the oldest answer not yet given, or None for the first `lookahead` items."""
        features, starts_series = self._encode(item)
        if starts_series:
            self._ready.extend(self._stream.finish())
            self._stream = self._model.network[0].stream()
        state = self._stream.step(features[None])
        if state is not None:
            self._ready.append(state)
        self._items += 1
        return self._answer(self._ready.popleft()) if self._items > self._model.lookahead else None

    def finish(self) -> list[Any]:
        """The answers still owed at the end of the sequence."""
        states = [*self._ready, *self._stream.finish()]
        self._ready.clear()
        return [self._answer(state) for state in states]

    @torch.no_grad()
    def _answer(self, state: Tensor) -> Any:
        decoder = self._model.decoder
        return decoder.answers(decoder.in_own_units(self._model.readout(state)))[0]

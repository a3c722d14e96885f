"""A model trained by dlstm. It needs only PyTorch, with config.json and weights.pt beside this file.

    from model import Model

    model = Model()
    model.predict(sequence)        # one answer for each step, at any length
    model(sequence)                # (steps, outputs): the classes' logits, or the number in the target's own units

    stream = model.stream()        # not for a Bi-LSTM
    for item in sequence:
        answer = stream.step(item)  # None at first; then the answer for `model.lookahead` steps ago
    last_answers = stream.finish()

A sequence is a list of rows, each a dict by column name (table); a list of words (pos); a text with _ for each
missing character (masked-lm); a list of symbols (reversal); or numbers shaped (steps, features) for any other task.
"""

import json
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

State = tuple[list[Tensor], list[Tensor]]
_MISSING = {"", "NA", "N/A", "#N/A", "NaN", "NULL", "n/a", "nan", "null"}


class Recurrence(nn.Module):
    """One d-LSTM, on one sequence. A span is the rows of the weight through which a layer reads a source."""

    def __init__(self, wiring: dict[str, Any], weights: dict[str, Tensor], prefix: str) -> None:
        super().__init__()
        self.wiring = wiring
        self.weight, self.bias, self.gate_weight = (
            nn.Parameter(weights.get(f"{prefix}.{name}", torch.zeros(0))) for name in ("weight", "bias", "gate_weight")
        )

    def start(self) -> State:
        zeros = list(self.bias.new_zeros(len(self.bias), self.wiring["width"]))
        return zeros, zeros

    def advance(self, step: int, x: Tensor, state: State) -> State:
        seen, z = [*state[0], x], list(self.bias)  # source -1 is x
        for target, source, first, end, gate in self.wiring["spans"]:
            contribution = seen[source] @ self.weight[first:end]
            if gate:
                u = self.gate_weight[slice(*gate)]
                contribution = contribution * torch.sigmoid(
                    torch.cat([seen[target - 1], seen[target]]) @ u[:-1] + u[-1]
                )
            z[target] = z[target] + contribution
        h, c = list(state[0]), list(state[1])
        for layer, hold in enumerate(self.wiring["hold"]):
            if step >= hold:
                i, f, g, o = z[layer].chunk(4)
                c[layer] = f.sigmoid() * c[layer] + i.sigmoid() * g.tanh()
                h[layer] = o.sigmoid() * c[layer].tanh()
        return h, c

    def output(self, state: State) -> Tensor:
        return torch.cat([state[0][layer] for layer in self.wiring["output_layers"]])

    def forward(self, x: Tensor) -> Tensor:
        delay, reverse, state, outputs = self.wiring["delay"], self.wiring["reverse"], self.start(), []
        for step, x_t in enumerate(nn.functional.pad(x.flip(0) if reverse else x, (0, 0, 0, delay))):
            state = self.advance(step, x_t, state)
            outputs.append(self.output(state))
        return torch.stack(outputs[delay:][:: -1 if reverse else 1])


class Network(nn.ModuleList):
    """One recurrence, or for a Bi-LSTM a pair for each layer."""

    def __init__(self, wirings: list[dict[str, Any]], weights: dict[str, Tensor], name: str) -> None:
        prefixes = [f"{name}.directions.{index}" for index in range(len(wirings))] if len(wirings) > 1 else [name]
        super().__init__(Recurrence(wiring, weights, prefix) for wiring, prefix in zip(wirings, prefixes, strict=True))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self)
        for first in range(0, len(parts), 2):
            x = torch.cat([direction(x) for direction in parts[first : first + 2]], dim=1)
        return x


class Model(nn.Module):
    def __init__(self, folder: str | Path = Path(__file__).parent, weights: Any = None) -> None:
        super().__init__()
        self.config = json.loads((Path(folder) / "config.json").read_bytes())
        self.weights: Any = weights or torch.load(Path(folder) / "weights.pt", weights_only=True)
        weights, self.codebook, self.lookahead = self.weights, self.config["codebook"], self.config["lookahead"]
        networks = {name: Network(wirings, weights, name) for name, wirings in self.config["networks"].items()}
        self.network, self.characters = networks["network"], networks.get("encoder.characters.network")
        self.readout = nn.Linear(*reversed(weights["readout.weight"].shape))
        self.readout.load_state_dict({name: weights[f"readout.{name}"] for name in ("weight", "bias")})
        lists = (key for key in ("classes", "words", "alphabet", "vector_words") if self.codebook.get(key))
        self._indices = {key: {item: index for index, item in enumerate(self.codebook[key])} for key in lists}

    def forward(self, sequence: Iterable[Any]) -> Tensor:
        latest: dict[str, Any] = {}
        if not (steps := [self.encode(item, latest) for item in sequence]):
            return torch.zeros(0, self.readout.out_features)
        return self.read_out(self.network(torch.stack(steps)))

    @torch.no_grad()
    def predict(self, sequence: Iterable[Any]) -> list[Any]:
        return [self.answer(outputs) for outputs in self(sequence)]

    def stream(self) -> "Stream":
        if self.lookahead is None:
            raise ValueError("A Bi-LSTM needs a sequence's end before its first answer, so it cannot stream.")
        return Stream(self)

    def read_out(self, features: Tensor) -> Tensor:
        outputs, objective = self.readout(features), self.config["objective"]
        return outputs.double() * objective["scale"] + objective["mean"] if "scale" in objective else outputs

    def answer(self, outputs: Tensor) -> Any:
        if "scale" in self.config["objective"]:
            return float(outputs)
        return (self.codebook.get("classes") or range(len(outputs)))[int(outputs.argmax())]

    def encode(self, item: Any, latest: dict[str, Any]) -> Tensor:
        """One step's features. `latest` holds each column's last value, which fills a gap."""
        kind = self.codebook.get("kind")
        if kind == "columns":
            return torch.tensor([x for code in self.codebook["columns"] for x in _cell(code, item, latest)])
        if kind == "words":
            return self._word(item)
        if kind == "characters":  # the last row is the mask's
            row = -1 if item == self.codebook["blank"] else self._indices["classes"].get(item, -1)
            return self.weights["encoder.weight"][row]
        if kind == "symbols":
            return nn.functional.one_hot(torch.as_tensor(item), self.config["features"]).float()
        return torch.as_tensor(item, dtype=torch.float32).flatten()

    def _word(self, word: str) -> Tensor:
        def row(key: str, item: str) -> int:
            return self._indices.get(key, {}).get(item, -1) + 1  # 0 is for the unknown

        vector = row("vector_words", word) or row("vector_words", word.lower())
        parts = [self.weights["encoder.embedding.weight"][row("words", word)], self.weights["encoder.vectors"][vector]]
        if self.characters is not None:
            ends = self.codebook["word_ends"]
            letters = [row("alphabet", each) for each in (word[:ends] + word[-ends:] if len(word) > 2 * ends else word)]
            outputs = self.characters(self.weights["encoder.characters.embedding.weight"][letters])
            half = outputs.shape[1] // (2 if len(self.characters) > 1 else 1)  # backward units end at the start
            parts += [outputs[-1, :half], outputs[0, half:]]
        return torch.cat(parts)


def _cell(code: dict[str, Any], row: Any, latest: dict[str, Any]) -> list[float]:
    value = row[code["name"]]
    if value is not None and str(value).strip() not in _MISSING:
        latest[code["name"]] = value
    value = latest.get(code["name"])
    if "categories" not in code:
        return [0.0 if value is None else (float(value) - code["mean"]) / code["scale"]]
    return [float(value is not None and _meaning(value) == _meaning(category)) for category in code["categories"]]


def _meaning(label: Any) -> str:
    text = unicodedata.normalize("NFKC", str(label).strip())
    return text.casefold() if len(text) > 1 else text


class Stream:
    def __init__(self, model: Any) -> None:
        self._model, self._latest, self._steps = model, dict[str, Any](), 0
        self._network = model.network[0]
        self._state, self._zeros = self._network.start(), torch.zeros(model.config["features"])

    @torch.no_grad()
    def step(self, item: Any) -> Any:
        return self._take(self._model.encode(item, self._latest))

    @torch.no_grad()
    def finish(self) -> list[Any]:
        answers = [self._take(self._zeros) for _ in range(self._model.lookahead)]
        return [answer for answer in answers if answer is not None]

    def _take(self, x: Tensor) -> Any:
        state = self._state = self._network.advance(self._steps, x, self._state)
        self._steps += 1
        if self._steps <= self._model.lookahead:
            return None
        # The rest of the delay only carries inputs across the layers, so it can be run ahead on zeros.
        for step in range(self._network.wiring["delay"] - self._model.lookahead):
            state = self._network.advance(self._steps + step, self._zeros, state)
        return self._model.answer(self._model.read_out(self._network.output(state)))

"""Models whose sequences are symbols, characters or words."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dlstm.trained.standalone.base import ExportedNetwork, NumbersModel


class SymbolsModel(NumbersModel):
    """A model whose sequences are lists of symbols, which count from 0."""

    def encode(self, item: Any) -> Tensor:
        """The symbol, one-hot."""
        return nn.functional.one_hot(torch.as_tensor(item), self.config["features"]).float()


class CharactersModel(NumbersModel):
    """A model whose sequences are texts, with _ for each missing character."""

    @cached_property
    def _rows(self) -> dict[str, int]:
        characters = enumerate(self.codebook["classes"])
        return {character: row for row, character in characters if character != self.codebook["blank"]}

    def encode(self, item: Any) -> Tensor:
        """The character's embedding. The last row is for one that is missing or unknown."""
        return self.weights["encoder.weight"][self._rows.get(item, -1)]


class WordsModel(NumbersModel):
    """A model whose sequences are lists of words."""

    def __init__(self, folder: str | Path = Path(__file__).parent, weights: Any = None) -> None:
        super().__init__(folder, weights)
        name = "encoder.characters.network"
        described = self.config["networks"].get(name)
        self.characters = ExportedNetwork(described, self.weights, name) if described else None
        # Row 0 of each embedding is for what training did not see.
        self._words, self._vectors, self._letters = (
            {item: row for row, item in enumerate(self.codebook[key], 1)}
            for key in ("words", "vector_words", "alphabet")
        )

    def encode(self, item: Any) -> Tensor:
        """The word's embedding, its pretrained vector, and what the character network makes of it."""
        vector = self._vectors.get(item) or self._vectors.get(item.lower(), 0)
        parts = [
            self.weights["encoder.embedding.weight"][self._words.get(item, 0)],
            self.weights["encoder.vectors"][vector],
        ]
        if self.characters is not None:
            ends = self.codebook["word_ends"]
            spelling = item if len(item) <= 2 * ends else item[:ends] + item[-ends:]
            letters = [self._letters.get(letter, 0) for letter in spelling]
            outputs = self.characters(self.weights["encoder.characters.embedding.weight"][letters])
            # A backward unit has read the whole word at its first character, and any other unit at its last.
            forward_units = outputs.shape[1] // 2 if len(self.characters) > 1 else outputs.shape[1]
            parts += [outputs[-1, :forward_units], outputs[0, forward_units:]]
        return torch.cat(parts)

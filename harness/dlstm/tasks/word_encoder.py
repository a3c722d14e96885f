"""The tagger's encoder: a word's embedding, any pretrained vector, and the character network's last output."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dlstm.models.build import build
from dlstm.spec.architecture import Architecture
from dlstm.tasks.batches import as_tensor, needs_fixed_shapes, take_padded
from dlstm.tasks.layers import Lookup

UNKNOWN = 0  # the index of any word or character that training did not see


class WordEncoder(nn.Module):
    """The features of each word. Its inputs are indices of forms, which `tables` turn into words and vectors."""

    word: Tensor
    vector: Tensor
    vectors: Tensor

    def __init__(
        self,
        tables: Mapping[str, NDArray[Any]],
        embedding: Lookup,
        characters: "CharacterEncoder | None",
        word_dropout: float,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embedding = embedding
        self.characters = characters
        self.word_dropout = word_dropout
        self.dropout = dropout
        nn.init.normal_(embedding.weight, std=0.1)
        self.register_buffer("word", as_tensor(tables["word"]), persistent=False)
        self.register_buffer("vector", as_tensor(tables["vector"]), persistent=False)
        self.register_buffer("vectors", as_tensor(tables["vectors"]).clone())

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        """Features (batch, time, features) for forms (batch, time). Where it can, it skips the padding."""
        if lengths is None or needs_fixed_shapes(inputs):
            return self._encode(inputs.flatten()).unflatten(0, inputs.shape)
        positions = (torch.arange(inputs.shape[1]) < lengths[:, None]).flatten().nonzero()[:, 0]
        features = self._encode(inputs.flatten()[positions])
        padded = features.new_zeros(inputs.numel(), features.shape[1]).index_copy_(0, positions, features)
        return padded.unflatten(0, inputs.shape)

    def _encode(self, forms: Tensor) -> Tensor:
        words = self.word.index_select(0, forms)
        if self.training:  # teaches the unknown word's embedding, and makes the characters matter
            words = words.masked_fill(torch.rand(words.shape, device=words.device) < self.word_dropout, UNKNOWN)
        parts = [self.embedding(words)]
        if self.vectors.numel():
            parts.append(self.vectors.index_select(0, self.vector.index_select(0, forms)))
        if self.characters is not None:
            parts.append(self.characters(forms))
        features = torch.cat(parts, dim=1)
        if self.training and self.dropout:  # torch's own dropout draws its numbers more slowly on a CPU
            features = features * torch.rand_like(features).ge_(self.dropout).div_(1 - self.dropout)
        return features


class CharacterEncoder(nn.Module):
    """A recurrent network over each word's characters, which gives one vector for the word."""

    spelling: Tensor
    starts: Tensor
    lengths: Tensor

    def __init__(self, tables: Mapping[str, NDArray[Any]], embedding: Lookup, architecture: Architecture) -> None:
        super().__init__()
        lengths = as_tensor(tables["spelling_length"])
        self.register_buffer("spelling", as_tensor(tables["spelling"]), persistent=False)
        self.register_buffer("starts", lengths.cumsum(0) - lengths, persistent=False)
        self.register_buffer("lengths", lengths, persistent=False)
        self.embedding = embedding
        self.network = build(architecture, embedding.embedding_dim)
        self.longest = int(lengths.max())
        self.backward_units = architecture.width if architecture.family == "bidirectional" else 0

    def forward(self, forms: Tensor) -> Tensor:
        """Features (words, features) for indices of forms. Where it can, it reads each distinct form once."""
        if needs_fixed_shapes(forms):
            return self._spell(forms, self.longest)
        distinct, places = forms.unique(return_inverse=True)
        return self._spell(distinct, int(self.lengths[distinct].max())).index_select(0, places)

    def _spell(self, forms: Tensor, longest: int) -> Tensor:
        lengths = self.lengths.index_select(0, forms)
        [letters] = take_padded(self.starts.index_select(0, forms), longest, self.spelling)
        outputs = self.network(self.embedding(letters), lengths)
        # A backward unit has read the whole word at its first character, and any other unit at its last.
        ends = (lengths - 1)[:, None].repeat(1, outputs.shape[2])
        ends[:, outputs.shape[2] - self.backward_units :] = 0
        return outputs.gather(1, ends[:, None])[:, 0]

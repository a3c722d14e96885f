"""Part-of-speech tagging. The searched architecture reads words; a network of its own reads their characters."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn

from dlstm.models.build import build
from dlstm.spec.architecture import Architecture
from dlstm.spec.errors import SpecError, within
from dlstm.spec.fields import fold, mapping, number, text, whole
from dlstm.tasks.base import Task
from dlstm.tasks.batches import as_tensor, needs_fixed_shapes, take_padded
from dlstm.tasks.data import Data, Split
from dlstm.tasks.objectives import Classification
from dlstm.tasks.treebanks import SPLITS, Word, read_sentences, treebank_files

UNKNOWN = 0  # the index of any word or character that training did not see
_WORD_ENDS = 32  # of a longer word, such as an address, this many characters are read from each end


def _characters(field: str, value: Any) -> Architecture | str:
    if isinstance(value, Architecture):
        return value
    if value is False or fold(value) == "none":
        return "none"
    section = mapping(field, {"family": value} if isinstance(value, str) else value)
    with within(field):
        architecture = Architecture.parse(section if "pattern" in section else {"family": "unconstrained"} | section)
    # 40 units a direction have about the parameters of the usual 64.
    halved = architecture.family == "bidirectional" and "width" not in section
    return architecture.resized(40) if halved else architecture


@dataclass(frozen=True)
class PartOfSpeech(Task):
    treebank: Annotated[str, text]
    characters: Annotated[Architecture | str, _characters]
    word_embedding: Annotated[int, whole(1, 4096)]
    character_embedding: Annotated[int, whole(1, 4096)]
    word_dropout: Annotated[float, number(0, 1)]
    dropout: Annotated[float, number(0, 0.95)]

    def load(self, base: Path) -> Data:
        splits = [[s for path in paths for s in read_sentences(path)] for paths in treebank_files(self.treebank, base)]
        words = [[word for sentence in split for word in sentence] for split in splits]
        for name, split in zip(SPLITS, words, strict=True):
            if not any(word.tag for word in split):
                raise SpecError("treebank", self.treebank, f"its {name} file has no UPOS tags. Use one that has.")

        # A step's input is the index of its form. Training's forms come first, so they alone get embeddings.
        forms = _indexed(word.form for split in words for word in split)
        trained = dict.fromkeys(word.form for word in words[0])
        alphabet = _indexed((character for form in trained for character in form), first=UNKNOWN + 1)
        tags = _indexed(sorted({word.tag for split in words for word in split if word.tag}))
        spellings = [form if len(form) <= 2 * _WORD_ENDS else form[:_WORD_ENDS] + form[-_WORD_ENDS:] for form in forms]

        def encode(sentences: list[list[Word]], split: list[Word]) -> Split:
            inputs = np.array([forms[word.form] for word in split], np.int64)
            targets = np.array([tags[word.tag] if word.tag else Classification.unscored for word in split], np.int64)
            return Split.of_lengths(inputs, targets, [len(sentence) for sentence in sentences])

        train, valid, test = map(encode, splits, words)
        tables = {
            "word": np.array([index + 1 if index < len(trained) else UNKNOWN for index in forms.values()], np.int64),
            "spelling": np.array([alphabet.get(letter, UNKNOWN) for form in spellings for letter in form], np.int64),
            "spelling_length": np.array([len(form) for form in spellings], np.int64),
        }
        features = self.word_embedding + (0 if isinstance(self.characters, str) else self.characters.output_size)
        return Data(train, valid, test, Classification(len(tags)), features, tables)

    def encoder(self, data: Data) -> nn.Module:
        return _WordEncoder(self, data)


def _indexed(items: Iterable[str], first: int = 0) -> dict[str, int]:
    return {item: index for index, item in enumerate(dict.fromkeys(items), first)}


class _WordEncoder(nn.Module):
    """A word's embedding, joined to the character network's last output."""

    word: Tensor

    def __init__(self, task: PartOfSpeech, data: Data) -> None:
        super().__init__()
        self.register_buffer("word", as_tensor(data.tables["word"]), persistent=False)
        self.embedding = nn.Embedding(int(self.word.max()) + 1, task.word_embedding)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.word_dropout, self.dropout = task.word_dropout, task.dropout
        self.characters = None
        if isinstance(task.characters, Architecture):
            self.characters = _CharacterEncoder(task.characters, task.character_embedding, data)

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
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
        features = self.embedding.weight.index_select(0, words)
        if self.characters is not None:
            features = torch.cat([features, self.characters(forms)], dim=1)
        if self.training and self.dropout:  # torch's own dropout draws its numbers more slowly on a CPU
            features = features * torch.rand_like(features).ge_(self.dropout).div_(1 - self.dropout)
        return features


class _CharacterEncoder(nn.Module):
    spelling: Tensor
    starts: Tensor
    lengths: Tensor

    def __init__(self, architecture: Architecture, embedding_size: int, data: Data) -> None:
        super().__init__()
        lengths = as_tensor(data.tables["spelling_length"])
        self.register_buffer("spelling", as_tensor(data.tables["spelling"]), persistent=False)
        self.register_buffer("starts", lengths.cumsum(0) - lengths, persistent=False)
        self.register_buffer("lengths", lengths, persistent=False)
        self.embedding = nn.Embedding(int(self.spelling.max()) + 1, embedding_size)
        self.longest = int(lengths.max())
        self.network = build(architecture, embedding_size)
        self.backward_units = architecture.width if architecture.family == "bidirectional" else 0

    def forward(self, forms: Tensor) -> Tensor:
        if needs_fixed_shapes(forms):
            return self._spell(forms, self.longest)
        distinct, places = forms.unique(return_inverse=True)
        return self._spell(distinct, int(self.lengths[distinct].max())).index_select(0, places)

    def _spell(self, forms: Tensor, longest: int) -> Tensor:
        lengths = self.lengths.index_select(0, forms)
        letters = take_padded(self.spelling, self.starts.index_select(0, forms), longest)
        outputs = self.network(
            self.embedding.weight.index_select(0, letters.flatten()).unflatten(0, letters.shape), lengths
        )
        # A backward unit has read the whole word at its first character, and any other unit at its last.
        ends = (lengths - 1)[:, None].repeat(1, outputs.shape[2])
        ends[:, outputs.shape[2] - self.backward_units :] = 0
        return outputs.gather(1, ends[:, None])[:, 0]

"""Part-of-speech tagging. The searched architecture reads words; a network of its own reads their characters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from dlstm.spec.architecture import Architecture
from dlstm.spec.fields import fold, mapping, number, path_rule, whole
from dlstm.spec.files import locate
from dlstm.support.errors import SpecError, within
from dlstm.tasks.base import NewData, Task
from dlstm.tasks.data import Data, Split
from dlstm.tasks.layers import Lookup
from dlstm.tasks.objectives import Classification
from dlstm.tasks.treebanks import SPLITS, Word, read_sentences, treebank_files, with_tags
from dlstm.tasks.vectors import read_vectors
from dlstm.tasks.word_encoder import UNKNOWN, CharacterEncoder, WordEncoder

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
    treebank: Annotated[str, path_rule]
    characters: Annotated[Architecture | str, _characters]
    word_embedding: Annotated[int, whole(1, 4096)]
    character_embedding: Annotated[int, whole(1, 4096)]
    word_dropout: Annotated[float, number(0, 1)]
    dropout: Annotated[float, number(0, 0.95)]
    vectors: Annotated[str | None, path_rule] = None

    def load(self, base: Path) -> Data:
        splits = [[s for path in paths for s in read_sentences(path)] for paths in treebank_files(self.treebank, base)]
        words = [[word for sentence in split for word in sentence] for split in splits]
        for name, split in zip(SPLITS, words, strict=True):
            if not any(word.tag for word in split):
                raise SpecError("treebank", self.treebank, f"its {name} file has no UPOS tags. Use one that has.")
        forms = _indexed(word.form for split in words for word in split)
        trained = list(dict.fromkeys(word.form for word in words[0]))
        tags = _indexed(sorted({word.tag for split in words for word in split if word.tag}))

        with_vectors, vectors = list[str](), np.zeros((1, 0), np.float32)
        if self.vectors:
            if not (path := locate(self.vectors, base)).is_file():
                raise SpecError("vectors", self.vectors, "no such file. Give a text file of words and their vectors.")
            with_vectors, vectors = read_vectors(path, forms)
        codebook = {
            "kind": "words",
            "classes": list(tags),
            "words": trained,
            "alphabet": list(dict.fromkeys("".join(trained))),
            "vector_words": with_vectors,
            "vector_size": vectors.shape[1],
            "word_ends": _WORD_ENDS,
        }
        tables = _tables(forms, codebook) | {"vectors": vectors}
        found = np.count_nonzero(tables["vector"])
        notes = [f"vectors: found for {found:,} of {len(forms):,} forms"] if self.vectors else []
        spelled = 0 if isinstance(self.characters, str) else self.characters.output_size
        train, valid, test = (_split(sentences, forms, tags) for sentences in splits)
        features = self.word_embedding + vectors.shape[1] + spelled
        return Data(train, valid, test, Classification(len(tags)), features, tables, codebook, notes)

    def encoder(self, data: Data) -> nn.Module:
        embedding, characters = Lookup(len(data.codebook["words"]) + 1, self.word_embedding), None
        if isinstance(self.characters, Architecture):
            letters = Lookup(len(data.codebook["alphabet"]) + 1, self.character_embedding)
            characters = CharacterEncoder(data.tables, letters, self.characters)
        return WordEncoder(data.tables, embedding, characters, self.word_dropout, self.dropout)

    def read(self, path: Path, codebook: Mapping[str, Any]) -> NewData:
        if not (sentences := read_sentences(path)):
            raise SpecError("file", str(path), "has no words. Give a CoNLL-U file.")
        forms = _indexed(word.form for sentence in sentences for word in sentence)
        to_be_loaded = np.zeros((len(codebook["vector_words"]) + 1, codebook["vector_size"]), np.float32)
        tables = _tables(forms, codebook) | {"vectors": to_be_loaded}
        return NewData(_split(sentences, forms, {}), lambda tags, _: with_tags(path, tags), tables)


def _indexed(items: Iterable[str], first: int = 0) -> dict[str, int]:
    return {item: index for index, item in enumerate(dict.fromkeys(items), first)}


def _split(sentences: Sequence[Sequence[Word]], forms: Mapping[str, int], tags: Mapping[str, int]) -> Split:
    """A step's input is the index of its form."""
    words = [word for sentence in sentences for word in sentence]
    targets = np.array([tags.get(word.tag or "", Classification.unscored) for word in words], np.int64)
    return Split.of_lengths(np.array([forms[word.form] for word in words]), targets, list(map(len, sentences)))


def _tables(forms: Mapping[str, int], codebook: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """For each form: its row of the embedding and of the vectors, and its letters."""
    words, vectors, letters = (_indexed(codebook[key], UNKNOWN + 1) for key in ("words", "vector_words", "alphabet"))
    ends = codebook["word_ends"]
    spellings = [form if len(form) <= 2 * ends else form[:ends] + form[-ends:] for form in forms]
    return {
        "word": np.array([words.get(form, UNKNOWN) for form in forms]),
        "vector": np.array([vectors.get(form) or vectors.get(form.lower(), UNKNOWN) for form in forms]),
        "spelling": np.array([letters.get(letter, UNKNOWN) for form in spellings for letter in form]),
        "spelling_length": np.array([len(form) for form in spellings]),
    }

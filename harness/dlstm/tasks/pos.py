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
from dlstm.tasks.data import Data, EncoderData, Split
from dlstm.tasks.layers import Lookup
from dlstm.tasks.objectives import Classification
from dlstm.tasks.treebanks import SPLITS, Word, read_sentences, tag_classes, treebank_files, with_tags
from dlstm.tasks.vectors import WordVectors, read_vectors
from dlstm.tasks.word_encoder import UNKNOWN, CharacterEncoder, WordEncoder

_WORD_ENDS = 32  # of a longer word, such as an address, this many characters are read from each end


def _characters(field: str, value: Any) -> Architecture | str:
    """The rule for the character network: an architecture in any form that a sweep allows, or "none"."""
    if isinstance(value, Architecture):
        return value
    if value is False or fold(value) == "none":
        return "none"
    section = mapping(field, {"family": value} if isinstance(value, str) else value)
    if "pattern" not in section:
        section.setdefault("family", "unconstrained")
    with within(field):
        architecture = Architecture.parse(section)
    if architecture.family == "bidirectional" and "width" not in section:
        return architecture.resized(40)  # 40 units in each direction have about the parameters of the usual 64
    return architecture


@dataclass(frozen=True)
class PartOfSpeech(Task):
    """Tag each word of a treebank. Its card, pos.yaml, describes the options."""

    treebank: Annotated[str, path_rule]
    characters: Annotated[Architecture | str, _characters]
    word_embedding: Annotated[int, whole(1, 4096)]
    character_embedding: Annotated[int, whole(1, 4096)]
    word_dropout: Annotated[float, number(0, 1)]
    dropout: Annotated[float, number(0, 0.95)]
    vectors: Annotated[str | None, path_rule] = None

    def load(self, base: Path) -> Data:
        """The treebank's sentences. A step's input is the index of its form, and its target the index of its tag."""
        splits = [
            [sentence for path in paths for sentence in read_sentences(path)]
            for paths in treebank_files(self.treebank, base)
        ]
        words = [[word for sentence in split for word in sentence] for split in splits]
        for name, split in zip(SPLITS, words, strict=True):
            if not any(word.tag for word in split):
                raise SpecError("treebank", self.treebank, f"its {name} file has no UPOS tags. Use one that has.")
        forms = _indexed(word.form for split in words for word in split)
        training_forms = list(dict.fromkeys(word.form for word in words[0]))

        class_of_tag = tag_classes(words)
        # In an order that ignores case, so that a class's index does not depend on how the files spell it.
        classes = _indexed(sorted(class_of_tag.values(), key=lambda name: (name.upper(), name)))
        target_of_tag = {tag: classes[name] for tag, name in class_of_tag.items()}

        pretrained = self._pretrained(forms, base)
        vector_size = pretrained.vectors.shape[1]
        codebook = {
            "kind": "words",
            "classes": list(classes),
            "words": training_forms,
            "alphabet": list(dict.fromkeys("".join(training_forms))),
            "vector_words": pretrained.words,
            "vector_size": vector_size,
            "word_ends": _WORD_ENDS,
        }
        tables = _tables(forms, codebook) | {"vectors": pretrained.vectors}

        notes = []
        respelled = [f"{tag} as {name}" for tag, name in class_of_tag.items() if tag != name]
        if respelled:
            notes.append(f"tags: read {', '.join(respelled)}")
        if self.vectors:
            notes.append(f"vectors: found for {np.count_nonzero(tables['vector']):,} of {len(forms):,} forms")
        if pretrained.undecodable:
            notes.append(f"vectors: left out {pretrained.undecodable:,} of the file's words, as they are not UTF-8")

        features = self.word_embedding + vector_size
        if isinstance(self.characters, Architecture):
            features += self.characters.output_size
        train, valid, test = (_split(sentences, forms, target_of_tag) for sentences in splits)
        return Data(train, valid, test, Classification(len(classes)), features, tables, codebook, notes)

    def encoder(self, data: EncoderData) -> nn.Module:
        """A module that joins a word's embedding, any pretrained vector and the character network's output."""
        embedding = Lookup(len(data.codebook["words"]) + 1, self.word_embedding)
        characters = None
        if isinstance(self.characters, Architecture):
            letters = Lookup(len(data.codebook["alphabet"]) + 1, self.character_embedding)
            characters = CharacterEncoder(data.tables, letters, self.characters)
        return WordEncoder(data.tables, embedding, characters, self.word_dropout, self.dropout)

    def read(self, path: Path, codebook: Mapping[str, Any]) -> NewData:
        """A CoNLL-U file to tag. The answer is the same file with the model's tags."""
        sentences = read_sentences(path)
        if not sentences:
            raise SpecError("file", str(path), "has no words. Give a CoNLL-U file.")
        forms = _indexed(word.form for sentence in sentences for word in sentence)
        # The vectors' values come later, with the model's weights.
        vectors = np.zeros((len(codebook["vector_words"]) + 1, codebook["vector_size"]), np.float32)
        tables = _tables(forms, codebook) | {"vectors": vectors}
        return NewData(_split(sentences, forms, {}), lambda tags, _: with_tags(path, tags), tables)

    def _pretrained(self, forms: Iterable[str], base: Path) -> WordVectors:
        """The vectors of the option `vectors`. Without it, vectors of size 0."""
        if not self.vectors:
            return WordVectors([], np.zeros((1, 0), np.float32))
        path = locate(self.vectors, base, "vectors")
        if not path.is_file():
            raise SpecError("vectors", self.vectors, "no such file. Give a text file of words and their vectors.")
        return read_vectors(path, forms)


def _indexed(items: Iterable[str], first: int = 0) -> dict[str, int]:
    """A number for each distinct item, in the order in which they first occur."""
    return {item: index for index, item in enumerate(dict.fromkeys(items), first)}


def _split(sentences: Sequence[Sequence[Word]], forms: Mapping[str, int], tags: Mapping[str, int]) -> Split:
    """The sentences as indices of forms and of tags. A word whose tag is not in `tags` is not scored."""
    words = [word for sentence in sentences for word in sentence]
    inputs = np.array([forms[word.form] for word in words])
    targets = np.array([tags.get(word.tag or "", Classification.unscored) for word in words], np.int64)
    return Split.of_lengths(inputs, targets, [len(sentence) for sentence in sentences])


def _tables(forms: Mapping[str, int], codebook: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """For each form: its row of the embedding and of the vectors, and its letters."""
    words = _indexed(codebook["words"], first=UNKNOWN + 1)
    vectors = _indexed(codebook["vector_words"], first=UNKNOWN + 1)
    letters = _indexed(codebook["alphabet"], first=UNKNOWN + 1)
    ends = codebook["word_ends"]
    spellings = [form if len(form) <= 2 * ends else form[:ends] + form[-ends:] for form in forms]
    return {
        "word": np.array([words.get(form, UNKNOWN) for form in forms]),
        "vector": np.array([vectors.get(form, vectors.get(form.lower(), UNKNOWN)) for form in forms]),
        "spelling": np.array([letters.get(letter, UNKNOWN) for form in spellings for letter in form]),
        "spelling_length": np.array([len(form) for form in spellings]),
    }

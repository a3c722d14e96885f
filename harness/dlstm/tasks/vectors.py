"""Pretrained word vectors, in the text format of word2vec, GloVe and fastText."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlstm.support.errors import DlstmError

_COMMON_WORDS = 20_000  # kept for new text, beside the treebank's own; files list the commonest first
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")  # what the error handler "surrogateescape" leaves


class WordVectors(NamedTuple):
    """The vectors that are kept from a file."""

    words: list[str]
    vectors: NDArray[np.float32]  # a row of zeros for all other words, and then a row for each word
    undecodable: int = 0  # how many of the file's words are not UTF-8


def read_vectors(path: Path, forms: Iterable[str]) -> WordVectors:
    """The vectors of a file's commonest words and of these forms. The file may be compressed with gzip.

    A word that is not UTF-8 is left out: word2vec cuts long words short, also in the middle of a character.
    """
    wanted = {spelling for form in forms for spelling in (form, form.lower())}
    vectors: dict[str, NDArray[np.float32]] = {}
    size = 0
    undecodable = 0
    for number, line in _lines(path):
        if not size:
            fields = line.split()
            if len(fields) == 2 and all(map(str.isdecimal, fields)):  # the header of word2vec and fastText
                continue
            size = len(fields) - 1
        first_field = line.partition(" ")[0]
        if size and _UNDECODED_BYTE.search(first_field):
            undecodable += 1
        elif len(vectors) < _COMMON_WORDS or first_field in wanted:
            word, vector = _word_and_vector(line, size, f"{path}, line {number}")
            if _UNDECODED_BYTE.search(word):  # after a space in the word
                undecodable += 1
            else:
                vectors.setdefault(word, vector)
    if wanted.isdisjoint(vectors):
        raise DlstmError(f"{path} has a vector for none of the treebank's words. Use UTF-8 vectors of its language.")
    return WordVectors(list(vectors), np.stack([np.zeros(size, np.float32), *vectors.values()]), undecodable)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not empty, with its number, and with spaces in place of tabs."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, raw_line in enumerate(file, 1):
                line = raw_line.replace("\t", " ").rstrip()
                if line:
                    yield number, line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        remedy = "Download it again, or if it is not compressed, take .gz off its name."
        raise DlstmError(f"{path} is not a whole gzip file ({error}). {remedy}") from None


def _word_and_vector(line: str, size: int, place: str) -> tuple[str, NDArray[np.float32]]:
    word, *numbers = line.rsplit(" ", size)  # from the right, because a word may have spaces in it
    try:
        vector = np.array(numbers, np.float32)
    except ValueError:
        vector = np.zeros(0, np.float32)
    if not size or len(vector) != size or not np.isfinite(vector).all():
        remedy = f"Use UTF-8 text in which each line is a word and {size or 'its'} numbers, with single spaces between."
        raise DlstmError(f"{place}: not a word vector. {remedy}")
    return word, vector

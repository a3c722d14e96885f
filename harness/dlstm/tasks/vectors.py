"""Pretrained word vectors, in the text format of word2vec, GloVe and fastText."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dlstm.support.errors import DlstmError

_COMMON_WORDS = 20_000  # kept for new text, beside the treebank's own; files list the commonest first


def read_vectors(path: Path, forms: Iterable[str]) -> tuple[list[str], NDArray[np.float32]]:
    """The words kept, and their vectors after a row of zeros for all other words."""
    wanted = {spelling for form in forms for spelling in (form, form.lower())}
    vectors: dict[str, NDArray[np.float32]] = {}
    size = number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):  # noqa: B007 (the error below names it)
                line = line.replace("\t", " ").rstrip()
                if not line or (not size and len(fields := line.split()) == 2 and all(map(str.isdecimal, fields))):
                    continue  # the second is word2vec's header
                size = size or len(fields) - 1
                if len(vectors) < _COMMON_WORDS or line.partition(" ")[0] in wanted:
                    word, *values = line.rsplit(" ", size)
                    vectors.setdefault(word, np.array(values, np.float32).reshape(size))
    except ValueError:
        remedy = f"Use UTF-8 text in which each line is a word and {size or 'its'} numbers."
        raise DlstmError(f"{path}, line {max(number, 1)}: not a word vector. {remedy}") from None
    if not size or wanted.isdisjoint(vectors):
        raise DlstmError(f"{path} has a vector for none of the treebank's words. Use vectors of its language.")
    return list(vectors), np.stack([np.zeros(size, np.float32), *vectors.values()])

"""Masked characters: some characters of a window are hidden, and only those are scored."""

import unicodedata
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from dlstm.spec.fields import fold, number, path_rule, whole
from dlstm.spec.files import locate
from dlstm.support.errors import SpecError, suggestion
from dlstm.support.files import read_text
from dlstm.tasks.base import NewData, Task
from dlstm.tasks.batches import Batch
from dlstm.tasks.data import Data, EncoderData, Split
from dlstm.tasks.downloads import KnownFile, fetch
from dlstm.tasks.layers import Lookup
from dlstm.tasks.objectives import Bits
from dlstm.tasks.windows import windows

BLANK = "_"  # marks a character to fill in, in new text
_CHUNK = 1 << 22  # characters that are converted at a time, to save memory
_CODE_POINTS = 0x110000  # in Unicode
_FEWEST_HIDDEN = 20  # characters that a held-out split is expected to score
_KNOWN = {
    "text8": KnownFile(
        "text/text8.zip",
        "https://mattmahoney.net/dc/text8.zip",
        "a6640522afe85d1963ad56c05b0ede0a0c000dddc9671758a6cc09b7a38e5232",
    ),
    "tinyshakespeare": KnownFile(
        "text/tinyshakespeare.txt",
        "https://raw.githubusercontent.com/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e"
        "/data/tinyshakespeare/input.txt",
        "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
    ),
}


@dataclass(frozen=True)
class MaskedCharacters(Task):
    """Restore the hidden characters of a text. Its card, masked-lm.yaml, describes the options."""

    corpus: Annotated[str, path_rule]
    length: Annotated[int, whole(2, 1_000_000)]
    mask_rate: Annotated[float, number(0, 0.99, above=True)]
    embedding: Annotated[int, whole(1, 4096)]
    data_seed: Annotated[int, whole(0, 2**32)]

    def load(self, base: Path) -> Data:
        """Windows of the text. The held-out splits have fixed masks, and the training split has none yet."""
        corpus = unicodedata.normalize("NFC", self._text(base))
        held_out = len(corpus) // 20  # for each of validation and test
        if held_out * self.mask_rate < _FEWEST_HIDDEN or len(corpus) < 2 * self.length:
            needed = max(20 * (int(_FEWEST_HIDDEN / max(self.mask_rate, 1e-15)) + 1), 2 * self.length)
            remedy = f"Use at least {needed:,}, or a higher mask_rate and a lower length."
            raise SpecError("corpus", self.corpus, f"has {len(corpus):,} characters. {remedy}")
        alphabet = _alphabet(corpus)
        symbols = _symbols(corpus, alphabet)
        generator = np.random.default_rng(self.data_seed)

        def with_fixed_masks(part: NDArray[Any]) -> Split:
            hidden = generator.random(len(part), np.float32) < self.mask_rate
            inputs = np.where(hidden, len(alphabet), part)
            targets = np.where(hidden, part, int(Bits.unscored))
            whole_windows, rest = divmod(len(part), self.length)
            lengths = [self.length] * whole_windows
            if rest:
                lengths.append(rest)
            return Split.of_lengths(inputs, targets, lengths)

        count = (len(symbols) - 2 * held_out) // self.length
        plain = symbols[: count * self.length]  # as both inputs and targets, so that it is stored once
        train = Split.of_lengths(plain, plain, np.full(count, self.length))
        valid = with_fixed_masks(symbols[-2 * held_out : -held_out])
        test = with_fixed_masks(symbols[-held_out:])
        codebook = {"kind": "characters", "classes": alphabet, "blank": BLANK}
        return Data(train, valid, test, Bits(len(alphabet)), self.embedding, codebook=codebook)

    def encoder(self, data: EncoderData) -> nn.Module:
        """An embedding of each character and of the mask."""
        return Lookup(data.objective.size + 1, self.embedding)

    def for_training(self, batch: Batch, data: Data) -> Batch:
        """The batch with fresh masks. Only the hidden characters keep their targets."""
        hidden = torch.rand(batch.inputs.shape, device=batch.inputs.device) < self.mask_rate
        inputs = batch.inputs.masked_fill(hidden, data.objective.size)
        return Batch(inputs, batch.targets.masked_fill(~hidden, Bits.unscored), batch.lengths)

    def read(self, path: Path, codebook: Mapping[str, Any]) -> NewData:
        """A text with a blank for each missing character. The answer is the same text with the blanks filled in."""
        given = unicodedata.normalize("NFC", read_text(path))
        alphabet = codebook["classes"]
        if BLANK not in given:
            raise SpecError("file", str(path), f"has nothing to fill in. Write {BLANK} for each missing character.")
        symbols = _symbols(given, alphabet)  # a character that the model does not know counts as hidden
        if BLANK in alphabet:
            symbols[symbols == alphabet.index(BLANK)] = len(alphabet)

        def write(answers: Sequence[Any], _: object) -> str:
            return "".join(answer if old == BLANK else old for old, answer in zip(given, answers, strict=True))

        return NewData(windows(symbols, symbols, [0, 0, len(symbols)], *NewData.WINDOW), write)

    def _text(self, base: Path) -> str:
        path = locate(self.corpus, base, "corpus")
        if path.is_file():
            return read_text(path)
        known = _KNOWN.get(fold(self.corpus).replace("_", ""))
        if known is None:
            problem = "is neither a text file nor a known corpus."
            raise SpecError("corpus", self.corpus, f"{problem} {suggestion(self.corpus, _KNOWN)}")
        path = fetch(known)
        if path.suffix == ".zip":
            return zipfile.Path(path, path.stem).read_text(encoding="utf-8")
        return read_text(path)


def _code_points(corpus: str) -> Iterator[NDArray[np.uint32]]:
    for start in range(0, len(corpus), _CHUNK):
        yield np.frombuffer(corpus[start : start + _CHUNK].encode("utf-32-le"), np.uint32)


def _alphabet(corpus: str) -> list[str]:
    """The text's distinct characters, in Unicode's order."""
    seen = np.zeros(_CODE_POINTS, bool)
    for points in _code_points(corpus):
        seen[points] = True
    return [chr(point) for point in np.flatnonzero(seen)]


def _symbols(corpus: str, alphabet: Sequence[str]) -> NDArray[Any]:
    """Each character's index in the alphabet, in the smallest signed type. One past the alphabet is the mask."""
    lookup = np.full(_CODE_POINTS, len(alphabet), np.min_scalar_type(-len(alphabet) - 1))
    lookup[[ord(character) for character in alphabet]] = np.arange(len(alphabet))
    return np.concatenate([lookup[points] for points in _code_points(corpus)])

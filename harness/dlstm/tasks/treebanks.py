"""Finding a Universal Dependencies treebank, and reading its words and tags."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dlstm.spec.fields import fold
from dlstm.spec.files import locate
from dlstm.support.errors import DlstmError, SpecError, shortened, suggestion
from dlstm.support.files import read_text
from dlstm.tasks.downloads import KnownFile, fetch

SPLITS = ("train", "dev", "test")
_UPOS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()  # noqa: SIM905
_FORMAT = "A CoNLL-U line has ten fields with tabs between them, and a remark starts with #."


class _Release(NamedTuple):
    """Where a known treebank's files are in its repository."""

    prefix: str  # of the files' names
    commit: str
    checksums: tuple[str | None, ...] = (None, None, None)  # in the order of SPLITS


_KNOWN = {
    # The paper's, at release 2.16. A commit fixes their contents.
    "English-EWT": _Release("en_ewt", "4c89b5833a70aa5ed3a00bad2f23f57992cc7df8"),
    "German-GSD": _Release("de_gsd", "0726bb0c7e7328d5ef1a5d65c70d184882eacd95"),
    "French-GSD": _Release("fr_gsd", "42fdb4fc842d060c9f8af663c6ba5db229354e8c"),
    # Small ones, at release 2.17.
    "English-Atis": _Release(
        "en_atis",
        "992bd2b4dd79e95e2948a776936237cd5961c07f",
        (
            "bf34cac75bf90593720fb7e06fcecb4f3fbaf325e7a2ceefbcca10771f56ac72",
            "ba9ed59a6cf862c695043b64053194277023270ac46ad7b5182b90baee7cfee0",
            "5d076b73ee57d30170f8e43434e14012f472d3af323b4f04d49a57d44c38b59a",
        ),
    ),
    "French-ParisStories": _Release(
        "fr_parisstories",
        "aefa038bc6e134f629aca8575436208312756b32",
        (
            "59dde22a4454636f19f61472a67e51c6d81b43bc8aa5cd6677a6a9c19dfd49b7",
            "ac49efe3d2e2fe7479225a09ec45ad4fe1eaafb8fb1180f274a04789006cd29b",
            "6080ff98e2b9fa0c437dd3833bf880809d1e476245ac31a578445f532be146df",
        ),
    ),
    "Afrikaans-AfriBooms": _Release(
        "af_afribooms",
        "e18da8e861c34ce749e1b10fa4961982ba7aa8cf",
        (
            "5dfd07a87750b4b535eca5a4b4254352d2d40fbdd3fc1a9d332e62cec0f0c05f",
            "9be338cd501863631e03c123be2399e32b3d845d91347e5d6aa10c76254fbb49",
            "e41f9111795ea733f91a93787e76a3191a088c213375c50f8ec6a9597a94e967",
        ),
    ),
}


class Word(NamedTuple):
    """A word of a sentence, as the file spells it."""

    form: str
    tag: str | None  # from the UPOS column; None where the file has "_"


def _known_name(treebank: str) -> str | None:
    """A known treebank's name, from that name or its files' prefix in any letter case."""
    for name, release in _KNOWN.items():
        if fold(treebank) in (fold(name), fold(f"UD_{name}"), release.prefix):
            return name
    return None


def treebank_files(treebank: str, base: Path) -> list[list[Path]]:
    """The files of each split, from a folder or a known name."""
    folder = locate(treebank, base, "treebank")
    if folder.is_dir():
        return [_split_files(treebank, folder, split) for split in SPLITS]
    name = _known_name(treebank)
    if name is None:
        problem = "is neither a folder of CoNLL-U files nor a known treebank."
        raise SpecError("treebank", treebank, f"{problem} {suggestion(treebank, _KNOWN)}")
    prefix, commit, checksums = _KNOWN[name]
    source = f"https://raw.githubusercontent.com/UniversalDependencies/UD_{name}/{commit}"
    files = (f"{prefix}-ud-{split}.conllu" for split in SPLITS)
    return [
        [fetch(KnownFile(f"ud/UD_{name}/{file}", f"{source}/{file}", checksum))]
        for file, checksum in zip(files, checksums, strict=True)
    ]


def _split_files(treebank: str, folder: Path, split: str) -> list[Path]:
    """The files of one split in a folder. A large treebank has several."""
    visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    found = [path for path in visible if path.suffix.lower() == ".conllu" and _split_of(path) == split]
    if not found:
        raise SpecError("treebank", treebank, f"has no {split} file. Add one named like xx-ud-{split}.conllu.")
    prefixes = {path.name.lower().rpartition(split)[0] for path in found}
    if len(prefixes) > 1:
        problem = f"has {split} files of {len(prefixes)} treebanks: {', '.join(path.name for path in found)}."
        raise SpecError("treebank", treebank, f"{problem} Give each treebank its own folder.")
    return found


def _split_of(path: Path) -> str | None:
    """The split that a file's name mentions last, if it mentions any."""
    parts = fold(path.stem).replace(".", "_").split("_")
    return next((part for part in reversed(parts) if part in SPLITS), None)


def read_sentences(path: Path) -> list[list[Word]]:
    """The words of each sentence. Multiword ranges and empty nodes are not words."""
    import conllu

    sentences: list[list[Word]] = []
    only_id = {"id": conllu.parser.DEFAULT_FIELD_PARSERS["id"]}  # the other fields stay text
    for number, line in _token_lines(path):
        try:
            token = conllu.parser.parse_line(line, conllu.parser.DEFAULT_FIELDS, only_id)
        except (conllu.exceptions.ParseException, ValueError) as error:  # ValueError: an id of thousands of digits
            raise DlstmError(f"{path}, line {number}: {shortened(str(error), 300)} {_FORMAT}") from None
        if len(token) != len(conllu.parser.DEFAULT_FIELDS):  # the tag could then be in another column
            raise DlstmError(f"{path}, line {number}: has {len(token)} fields. {_FORMAT}")
        if token["id"] is None or not token["upos"] or not token["form"]:
            raise DlstmError(f"{path}, line {number}: the id, the word or the tag is missing. {_FORMAT}")
        if isinstance(token["id"], int):
            if token["id"] == 1:
                sentences.append([])
            if not sentences or token["id"] != len(sentences[-1]) + 1:
                problem = f"word {token['id']} is out of order. Number the words of each sentence from 1."
                raise DlstmError(f"{path}, line {number}: {problem}")
            tag = token["upos"].strip()
            sentences[-1].append(Word(token["form"], None if tag == "_" else tag))
    return sentences


def tag_classes(splits: Sequence[Sequence[Word]]) -> dict[str, str]:
    """The class of each tag in the words of the splits, of which the first is the training split.

    A tag is its own class, since letter case can matter in a tag set. Only the spellings of a UPOS tag that differ in
    case are one class. It has the commonest spelling of the first split in which it occurs.
    """
    classes: dict[str, str] = {}
    upos_spellings: dict[str, str] = {}
    for words in splits:
        for tag, _ in Counter(word.tag for word in words if word.tag).most_common():
            classes[tag] = upos_spellings.setdefault(tag.upper(), tag) if tag.upper() in _UPOS else tag
    return classes


def with_tags(path: Path, tags: Iterable[str]) -> str:
    """The text of a file that `read_sentences` accepts, with these tags in place of its words' own."""
    lines = read_text(path).split("\n")
    remaining_tags = iter(tags)
    for number, line in _token_lines(path):
        fields = line.split("\t") if "\t" in line else re.split(" {2,}", line)
        if fields[0].isdecimal():
            lines[number - 1] = "\t".join([*fields[:3], next(remaining_tags), *fields[4:]])
    return "\n".join(lines)


def _token_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is neither empty nor a remark, with its number."""
    for number, raw_line in enumerate(read_text(path).split("\n"), 1):
        line = raw_line.strip()
        if line and not line.startswith("#"):
            yield number, line

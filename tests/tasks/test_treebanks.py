import functools
import hashlib
import http.server
import threading

import pytest

from dlstm import DlstmError
from dlstm.tasks.downloads import KnownFile, fetch
from dlstm.tasks.treebanks import Word, read_sentences
from helpers import conllu_text, real_data, variant_of, write_treebank

CLEAN = conllu_text(["Wir/PRON gehen/VERB", "Süß/ADJ #/SYM"])


@pytest.mark.parametrize(
    ("treebank", "sentences", "words"),
    [
        ("English-Atis", [4274, 572, 586], [48655, 6644, 6580]),
        ("French-ParisStories", [1387, 692, 697], [22240, 10274, 10275]),
        ("Afrikaans-AfriBooms", [1315, 194, 425], [33878, 5317, 10063]),
    ],
)
def test_known_treebanks(treebank, sentences, words):
    real_data(f"ud/UD_{treebank}")
    data = variant_of({"name": "pos", "treebank": treebank.lower()}).data
    splits = data.train, data.valid, data.test
    assert [len(split) for split in splits] == sentences
    assert [split.lengths.sum() for split in splits] == words


@pytest.mark.parametrize(
    ("name", "words"),
    [("empty-file", 0), ("empty-nodes", 6), ("maximal-empty-node", 2), ("tanl", 12), ("whitespace", 3)],
)
def test_the_formats_own_examples(name, words):
    assert sum(map(len, read_sentences(real_data(f"conllu-valid/{name}.conllu")))) == words


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n\n", "\n\t\t\t\n").rstrip(),
        CLEAN.replace("\t", "   "),
        CLEAN.replace("1\tWir", "1-2\tWirgehen\t_\t_\t_\t_\t_\t_\t_\t_\n1\tWir")
        + "2.1\tist\t_\tAUX\t_\t_\t_\t_\t_\t_\n",
    ],
    ids=["clean", "Windows", "empty rows", "tabs in empty rows", "typed", "ranges and empty nodes"],
)
def test_files_as_people_save_them(tmp_path, saved):
    (path := tmp_path / "a.conllu").write_bytes(saved.encode())
    assert read_sentences(path) == [
        [Word("Wir", "PRON"), Word("gehen", "VERB")],
        [Word("Süß", "ADJ"), Word("#", "SYM")],
    ]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (("My treebank\n" + CLEAN).encode(), "line 1: .*a remark starts with #"),
        (CLEAN.replace("2\tgehen", "3\tgehen").encode(), "line 3: word 3 is out of order"),
        (CLEAN.replace("2\tgehen", "two\tgehen").encode(), "line 3: "),
        (b"1\tword\n", "line 1: "),
        (CLEAN.replace("gehen\t_\t", "gehen\t").encode(), "line 3: has 9 fields"),
        (CLEAN.encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, saved, message):
    (path := tmp_path / "a.conllu").write_bytes(saved)
    with pytest.raises(DlstmError, match=f"a.conllu,? {message}"):
        read_sentences(path)


@pytest.mark.parametrize(
    ("train", "dev", "classes", "dev_targets"),
    [
        ("a/noun b/Verb", "a/noun b/Verb", ["noun", "Verb"], [0, 1]),
        ("a/VERB b/verb c/verb d/ADJ", "a/VERB b/VERB c/Adj", ["ADJ", "verb"], [1, 1, 0]),
        ("a/ADJ", "a/Noun b/noun c/noun", ["ADJ", "noun"], [1, 1, 1]),
        ("a/Nb b/NB c/B-loc", "a/NB b/Nb c/nb", ["B-loc", "NB", "Nb", "nb"], [1, 2, 3]),
    ],
    ids=["as written", "UPOS in two cases", "UPOS that training lacks", "another tag set"],
)
def test_tags_keep_their_spelling(tmp_path, train, dev, classes, dev_targets):
    data = variant_of({"name": "pos", "treebank": write_treebank(tmp_path, [train], [dev])}).data
    assert (data.codebook["classes"], data.valid.targets.tolist()) == (classes, dev_targets)


def test_a_folder_needs_each_split_of_one_treebank(tmp_path):
    write_treebank(tmp_path, ["a/X"])
    (tmp_path / "xx-ud-dev.conllu").rename(tmp_path / "yy-ud-train.conllu")
    with pytest.raises(DlstmError, match="train files of 2 treebanks"):
        variant_of({"name": "pos", "treebank": tmp_path})
    (tmp_path / "yy-ud-train.conllu").unlink()
    with pytest.raises(DlstmError, match=r"task.treebank = .*has no dev file"):
        variant_of({"name": "pos", "treebank": tmp_path})


class Faltering(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        output.write(source.read(2 if self.path.endswith("?cut") else -1))


def test_a_download_happens_once_and_is_checked(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.delenv("DLSTM_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "served.txt").write_bytes(b"data")
    handler = functools.partial(Faltering, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served.txt"
        known = KnownFile("text/a.txt", url, hashlib.sha256(b"data").hexdigest())
        with pytest.raises(DlstmError, match="wrong checksum"):
            fetch(known._replace(sha256="0" * 64))
        with pytest.raises(DlstmError, match="Could not download"):
            fetch(known._replace(url=f"{url}?cut", sha256=None))
        assert not list((tmp_path / "cache/text").iterdir())
        assert fetch(known).read_bytes() == b"data"
        server.shutdown()
    assert fetch(known).read_bytes() == b"data"
    with pytest.raises(DlstmError, match=r"Put that file at .*b\.txt"):
        fetch(known._replace(path="text/b.txt"))

"""Pretrained word vectors."""

import gzip

import pytest
import torch

import dlstm
from dlstm.tasks.vectors import read_vectors
from helpers import finish, trial_of, variant_of, write_treebank

CLEAN = "2 2\nthe 1 2\nsüß 3 4\n".encode()


def test_pretrained_vectors_are_found_in_any_case_and_stay_frozen(tmp_path):
    (tmp_path / "v.txt").write_text("3 2\nthe 1 2\nNew York 3 4\n\ndog 5 6\n")
    task = {"name": "pos", "treebank": write_treebank(tmp_path, ["The/A dog/B barks/C"]), "vectors": tmp_path / "v.txt"}
    trial = trial_of(task | {"characters": "none", "word_embedding": 1}, "stacked", epochs=2)
    finish(trial)
    assert trial.model.encoder(torch.tensor([[0, 1, 2]]), None)[0, :, 1:].tolist() == [[1, 2], [5, 6], [0, 0]]
    (tmp_path / "v.txt").write_text("the 1 2\ndog 5\n")
    with pytest.raises(dlstm.DlstmError, match=r"v\.txt, line 2: not a word vector"):
        variant_of(task)


@pytest.mark.parametrize(("name", "pack"), [("v.vec", bytes), ("v.vec.gz", gzip.compress)], ids=["plain", "gzip"])
def test_words_that_were_cut_inside_a_character_are_left_out(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(b"caf\xc3 9 9\nthe 1 2\nNew caf\xc3 8 8\n" + "süß 3 4\n".encode()))
    data = variant_of(
        {"name": "pos", "treebank": write_treebank(tmp_path, ["the/A süß/B"]), "vectors": tmp_path / name}
    ).data
    assert data.codebook["vector_words"] == ["the", "süß"]
    assert data.tables["vectors"].tolist() == [[0, 0], [1, 2], [3, 4]]
    assert "left out 2 of the file's words" in data.notes[-1]


@pytest.mark.parametrize(
    ("name", "saved", "message"),
    [
        ("v.gz", gzip.compress(CLEAN)[:-12], "not a whole gzip file"),
        ("v.gz", CLEAN, "take .gz off its name"),
        ("v.vec", CLEAN.replace(b"3", b"nan"), "line 3: not a word vector"),
        ("v.vec", b"title\n" + CLEAN, "line 1: not a word vector"),
        ("v.vec", CLEAN.decode().encode("utf-16"), "UTF-8"),
        ("v.vec", b"", "for none of the treebank's words"),
    ],
    ids=["cut short", "not compressed", "NaN", "title", "UTF-16", "empty"],
)
def test_a_bad_file_is_refused(tmp_path, name, saved, message):
    (tmp_path / name).write_bytes(saved)
    with pytest.raises(dlstm.DlstmError, match=message):
        read_vectors(tmp_path / name, ["the"])

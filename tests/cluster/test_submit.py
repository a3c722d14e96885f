"""What goes with a submitted sweep, and what comes back. tests/cluster has the job itself."""

import pytest

import dlstm
from dlstm.cluster.upload import SWEEP_FILE, stage_upload
from dlstm.results.archive import pack, unpack
from dlstm.results.folder import Folder
from dlstm.spec.files import read_section
from helpers import FOLDERS, command


def test_only_what_the_sweep_names_is_sent(tmp_path):
    base, parcel = tmp_path / "base", tmp_path / "parcel"
    wanted = {"code/mine.py", "code/helper.py", "data/a.csv", "data/b.csv", "bank/x.conllu", "card.yaml", "extra.npy"}
    for name in *wanted, ".env", "data/private.csv", "sine":
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text("{task: pos, options: {treebank: bank}}")
    tables = {"name": "table", "path": ["data/a.csv", "data/b.csv", str(base / "data/private.csv")], "target": "y"}
    source = {"task": ["sine", "code/mine.py:Mine", {"name": "card.yaml"}, tables]}
    parcel.mkdir()
    stage_upload(source, base, ["extra.npy"], parcel)
    assert {str(file.relative_to(parcel)) for file in parcel.rglob("*") if file.is_file()} == {*wanted, SWEEP_FILE}
    assert read_section(parcel / SWEEP_FILE) == source
    with pytest.raises(dlstm.SpecError, match="not inside the sweep file's folder"):
        stage_upload({"task": {"name": "table", "path": "../extra.npy"}}, base / "data", [], parcel)


def test_credentials_are_never_put_in_a_jobs_command():
    uri = "--tracking-uri=http://me:sesame@localhost:1"
    said = command("submit", "quickstart", "--address=none", uri, status=2).stderr
    assert "MLFLOW_TRACKING_PASSWORD" in said
    assert "sesame" not in said


def test_an_archive_leaves_out_a_batch_that_is_not_committed(tmp_path):
    original = FOLDERS / "format-1"
    pack(Folder(original), tmp_path / "first.zip")
    unpack(tmp_path / "first.zip", running := tmp_path / "running")
    (running / "epochs/00000003.parquet").touch()
    (running / "mlflow.db-journal").touch()
    pack(Folder(running), tmp_path / "second.zip")
    unpack(tmp_path / "second.zip", back := tmp_path / "back")
    assert {file.relative_to(back) for file in back.rglob("*")} == {
        f.relative_to(original) for f in original.rglob("*")
    }
    assert dlstm.Results(back).trials.equals(dlstm.Results(original).trials)

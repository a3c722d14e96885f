"""What goes with a submitted sweep, and what comes back. tests/compose has the job itself."""

import os
from pathlib import Path

import pytest

import dlstm
from dlstm.cluster.upload import MOST_BYTES, SWEEP_FILE, Upload
from dlstm.results.archive import pack, unpack
from dlstm.results.folder import Folder
from dlstm.runner.api import read_spec
from dlstm.spec.files import read_section
from helpers import FOLDERS, command
from processes import save

OWN_TASK = """
from pathlib import Path
import dlstm, helper_of_submitted

class Mine(dlstm.Task):
    recordings: Path = Path("recordings")
    label: str = "notes"

    def load(self, base): ...
"""


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names, text="{task: pos, options: {treebank: bank}}"):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text(text)


def upload_of(task, *included):
    return Upload(*read_spec({"task": task, "architectures": ["skip"]}, ()), included)


def sent(task, *included):
    return set(map(str, upload_of(task, *included).files))


def test_only_what_the_tasks_declare_is_sent_and_it_is_listed(tmp_path):
    wanted = {"data/a.csv", "data/b.csv", "bank/x.conllu", "card.yaml", "extra.npy", "recordings/day/1.wav"}
    write(*wanted, ".env", "data/private.csv", "sine", "y", "notes/diary.txt", "code/unused.py", "bank/private.txt")
    write("recordings/.env", "recordings/.git/config", "recordings/__pycache__/a.pyc")
    write("code/mine.py", text=OWN_TASK)
    write("code/helper_of_submitted.py", text="")
    wanted |= {"code/mine.py", "code/helper_of_submitted.py"}
    tables = {"name": "table", "path": ["data/a.csv", "data/b.csv", str(tmp_path / "data/private.csv")], "target": "y"}
    tasks = ["sine", "code/mine.py:Mine", {"name": "card.yaml"}, tables]

    upload, staging = upload_of(tasks, "extra.npy"), tmp_path / "staging"
    staging.mkdir()
    upload.copy_to(staging)
    assert {str(file.relative_to(staging)) for file in staging.rglob("*") if file.is_file()} == {*wanted, SWEEP_FILE}
    assert read_section(staging / SWEEP_FILE) == {"task": tasks, "architectures": ["skip"]}
    assert {line.split()[-1] for line in upload.listing().splitlines()[1:]} == wanted


def test_paths_start_from_the_sweep_file_and_stay_below_it(tmp_path):
    write("sweeps/a.csv", "b.csv")
    spec = save(tmp_path / "sweeps/s.yaml", {"task": {"name": "table", "target": "y"}, "architectures": ["skip"]})
    assert Upload(*read_spec(spec, ["task.path=a.csv"]), []).files == {Path("a.csv"): tmp_path / "sweeps/a.csv"}
    with pytest.raises(dlstm.SpecError, match="not inside the sweep file's folder"):
        Upload(*read_spec(spec, ["task.path=../b.csv"]), [])


def test_a_folder_with_a_known_data_sets_name_is_sent_only_if_the_task_would_read_it():
    write("text8/diary.txt", "English-EWT/en-ud-train.conllu", "English-EWT/diary.txt")
    assert sent({"name": "masked-lm", "corpus": "text8"}) == set()
    assert sent({"name": "pos", "treebank": "English-EWT"}) == {"English-EWT/en-ud-train.conllu"}


def test_a_partitioned_table_goes_with_the_files_that_are_read():
    parts = {"table/month=1/part-0.parquet", "table/month=2/part-0.PARQUET"}
    write(*parts, "table/notes.txt", "table/.old/part-0.parquet")
    assert sent({"name": "table", "path": "table", "target": "y"}) == parts


def test_a_link_out_of_a_folder_is_sent_only_when_it_is_included(tmp_path):
    write("data/a.txt", "private/key")
    Path("data/same.txt").symlink_to("a.txt")
    Path("data/elsewhere").symlink_to(tmp_path / "private")
    with pytest.raises(dlstm.SpecError, match=r"which is a link .* --include data/elsewhere$"):
        sent("sine", "data")
    assert sent("sine", "data", "data/elsewhere") == {"data/a.txt", "data/same.txt", "data/elsewhere/key"}


def test_a_task_that_only_the_cluster_can_load_is_still_submitted():
    write("needy.py", text="import library_on_the_cluster_only")
    for name, files in ("needy.py:Mine", [Path("needy.py")]), ("/on/the/head/task.py:Mine", []):
        upload = upload_of(name)
        assert list(upload.files) == files
        assert "--include" in upload.listing()


def test_more_than_ray_takes_is_refused_before_anything_is_sent(tmp_path):
    write("big.csv")
    os.truncate("big.csv", MOST_BYTES - 1000)
    table = {"name": "table", "path": "big.csv", "target": "y"}
    assert sent(table) == {"big.csv"}
    os.truncate("big.csv", MOST_BYTES - 100)  # the zip file's headers count too
    with pytest.raises(dlstm.DlstmError, match=r"less than 100 MiB.*big\.csv.*absolute path"):
        sent(table)
    assert sent(table | {"path": str(tmp_path / "big.csv")}) == set()


@pytest.mark.slow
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

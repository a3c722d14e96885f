"""A folder after a kill, and after the loss of a file. Only what is proved to be unfinished is ever deleted."""

import errno
import json
import os
import re
import shutil
from argparse import Namespace

import polars as pl
import pytest

from dlstm import DlstmError, Results, compare
from dlstm.analysis.query import query
from dlstm.cli import repair as repair_command
from dlstm.report.page import report
from dlstm.results.archive import pack, unpack
from dlstm.results.folder import DETAILS, FORMAT_VERSION, TABLES, Folder
from dlstm.results.repair import repair
from dlstm.results.schema import schemas
from dlstm.results.writer import Writer
from dlstm.spec.records import Checkpoint
from helpers import FOLDERS
from results.samples import after_each_rename, contents, resume, states_at_each_rename, unmerged_copy, write


def trials_in(path):
    """The trials of a folder, after checking that every table has the same ones."""
    tables = Results(path).scan()
    found = [sorted(set(rows["trial"])) for rows in pl.collect_all(tables.values())]
    assert found == found[:1] * len(TABLES)
    return found[0]


@pytest.fixture(scope="module")
def three_batches(tmp_path_factory):
    return write(tmp_path_factory.mktemp("batches") / "it's [1]", [1, 2, 3], merge=False).path


@pytest.fixture
def folder(three_batches, tmp_path):
    """An unmerged folder, copied without its dotfiles."""
    return shutil.copytree(three_batches, tmp_path / three_batches.name, ignore=shutil.ignore_patterns(".*"))


@pytest.mark.slow
def test_a_kill_at_any_rename_loses_and_doubles_nothing(tmp_path):
    states = states_at_each_rename(tmp_path / "out", lambda: write(tmp_path / "out", [1, 2]))
    assert len(states) > 40
    for path in states:
        staged_or_not = [*path.glob("trials/*.parquet")] or [*path.glob(".staging/trials/*.parquet")]
        committed = sorted(trial for file in staged_or_not for trial in pl.read_parquet(file)["trial"])
        assert trials_in(path) == committed
        write(path, [3], merge=False)
        assert not (path / "set-aside").exists()
        assert sorted(Folder(path).trials_with_weights()) == [*committed, 3]
        for table, copies in {"trials": 1, "epochs": 2, "blocks": 1}.items():
            assert pl.read_parquet(path / table / "*.parquet")["trial"].to_list() == sorted([*committed, 3] * copies)


def test_a_reader_and_an_archive_see_no_loss_while_a_sweep_commits_and_merges(folder, tmp_path):
    seen = set()

    def look():
        pack(Folder(folder), tmp_path / "all.zip")
        shutil.unpack_archive(tmp_path / "all.zip", tmp_path / "fetched")
        assert trials_in(tmp_path / "fetched") == trials_in(folder)
        seen.add(len(trials_in(folder)))
        shutil.rmtree(tmp_path / "fetched")

    resume(folder)
    with after_each_rename(look):
        write(folder, [4])
    assert seen == {3, 4}


@pytest.mark.parametrize("batch", [0, 2, 3])
@pytest.mark.parametrize("table", TABLES)
def test_a_lost_batch_file_is_named_and_nothing_is_changed(folder, three_batches, table, batch):
    name = f"{table}/{batch:08}.parquet"
    (folder / name).unlink()
    before = contents(folder)
    for use in (
        lambda: Results(folder).trials,
        lambda: query([Results(folder)], "SELECT * FROM units"),
        lambda: write(folder, [4]),
        lambda: pack(Folder(folder), folder.with_name("all.zip")),
    ):
        with pytest.raises(DlstmError, match=re.escape(f"is missing {name}. Restore from a copy")):
            use()
    assert contents(folder) == before
    shutil.copy(three_batches / name, folder / name)
    assert trials_in(folder) == [1, 2, 3]


@pytest.mark.parametrize(
    ("lost", "merged", "named", "left"),
    [
        ("trials", True, "trials/00000003-all.parquet", []),
        ("trials", False, "trials/00000000.parquet to 00000003.parquet", []),
        ("epochs", True, "epochs/00000003-all.parquet", []),
        ("trials/00000003.parquet", False, "trials/00000003.parquet", [1, 2]),
        ("*/00000003.parquet", False, "trials/00000003.parquet", [1, 2]),
        ("test_parts/00000002.parquet", False, "test_parts/00000002.parquet", [1, 3]),
        ("units/00000000.parquet", False, "units/00000000.parquet", [1, 2, 3]),
    ],
)
def test_without_a_copy_a_repair_lets_the_sweep_go_on_and_deletes_nothing(folder, lost, merged, named, left):
    if merged:
        resume(folder)
    for path in list(folder.glob(lost)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    before = contents(folder)
    with pytest.raises(DlstmError, match=f"{named}.*`dlstm repair "):
        write(folder, [1, 2, 3])
    assert contents(folder) == before

    repair(folder)
    assert trials_in(folder) == sorted(Folder(folder).trials_with_weights()) == left
    after = contents(folder) | contents(folder / "set-aside/1")
    assert {name for name in before if after.get(name) != before[name]} == {"commits.json"}
    assert repair(folder) is None
    write(folder, [1, 2, 3], merge=False)
    assert trials_in(folder) == [1, 2, 3]


def test_a_repair_that_is_killed_can_be_repeated(folder):
    (folder / "blocks/00000001.parquet").unlink()
    (folder / "trials/00000003.parquet").write_bytes(b"PAR1")
    for path in states_at_each_rename(folder, lambda: repair(folder)):
        repair(path)
        assert Results(path).trials["trial"].to_list() == [2]
        assert set(Results(path).epochs["trial"]) == {2}


@pytest.mark.slow
def test_trials_that_have_lost_only_details_can_be_kept(tmp_path, capsys):
    folder = shutil.copytree(FOLDERS / "format-2", tmp_path / "out")
    for table in set(DETAILS) - {"taps"}:  # which format 2 lacks
        shutil.rmtree(folder / table)
    with pytest.raises(DlstmError, match="--keep-trials"):
        compare(folder)
    repair_command.run(Namespace(folder=folder, keep_trials=True))
    assert "Trials kept: 4." in capsys.readouterr().out
    assert compare(folder).table["test_score"].equals(compare(FOLDERS / "format-2").table["test_score"])
    assert "gated-feedback" in report(folder).read_text(encoding="utf-8")


def test_an_older_copy_restored_over_a_merged_folder_doubles_no_row(folder, three_batches):
    resume(folder)
    shutil.copytree(three_batches, folder, dirs_exist_ok=True)
    assert Results(folder).trials["trial"].to_list() == [1, 2, 3]
    assert "set-aside" in resume(folder)[0]
    assert pl.read_parquet(folder / "epochs/00000003-all.parquet", glob=False).height == 6


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_unmerged_folder_names_any_lost_file_but_the_last_of_trials(version, tmp_path):
    folder = unmerged_copy(version, tmp_path / "out")
    assert Results(folder).trials.equals(Results(FOLDERS / f"format-{version}").trials)
    for file in sorted(folder.glob("*/*.parquet")):
        if file != folder / "trials/00000004.parquet":  # without a record, that looks like a kill
            file.rename(tmp_path / "lost")
            with pytest.raises(DlstmError, match=rf"is missing {file.parent.name}/({file.name}|\*.parquet)\."):
                Results(folder).table("trials")
            (tmp_path / "lost").rename(file)


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_folder_that_was_killed_in_a_commit_resumes_and_keeps_that_commits_files(version, tmp_path):
    folder = unmerged_copy(version, tmp_path / "out")
    (folder / "trials/00000004.parquet").unlink()
    before = contents(folder)
    trials = Results(folder).trials
    assert trials["trial"].to_list() == [1, 2, 3]
    assert contents(folder) == before

    [notice] = resume(folder)
    assert str(folder / "set-aside/1") in notice
    assert contents(folder / "set-aside/1") == {name: before[name] for name in before if "4." in name}
    assert Results(folder).trials.select(trials.columns).equals(trials)
    assert Results(folder).manifest["format"] == FORMAT_VERSION


@pytest.mark.slow
def test_a_migration_that_is_killed_loses_nothing_and_is_redone(tmp_path):
    folder = unmerged_copy(1, tmp_path / "out")
    before = {table: Results(folder).table(table) for table in TABLES}
    for path in states_at_each_rename(folder, lambda: write(folder, [], merge=False)):
        assert all(Results(path).table(table).select(rows.columns).equals(rows) for table, rows in before.items())
        assert resume(path) == []
        assert all(Results(path).table(table).select(rows.columns).equals(rows) for table, rows in before.items())


@pytest.mark.parametrize("lost", [["trials"], ["epochs"], TABLES])
@pytest.mark.parametrize("version", [1, 2])
def test_an_old_merged_folder_that_has_lost_a_table_is_left_alone(version, lost, tmp_path):
    folder = shutil.copytree(FOLDERS / f"format-{version}", tmp_path / "out")
    for table in lost:
        shutil.rmtree(folder / table, ignore_errors=True)
    before = contents(folder)
    with pytest.raises(DlstmError, match=f"is missing {lost[-1]}/"):
        resume(folder)
    assert contents(folder) == before
    repair(folder)
    resume(folder)
    assert trials_in(folder) == []


def test_checkpoints_of_another_sweep_are_set_aside_and_a_users_files_stay(tmp_path):
    def begin(checksum):
        with Writer(tmp_path, schemas([])) as writer:
            variants = {"sine": {"task": {"name": "sine"}, "data checksum": checksum}}
            writer.begin({"format": FORMAT_VERSION, "variants": variants}, "")
        return writer.checkpoints

    begin("a").save("0f-1-listed", Checkpoint(b"epochs of work"))
    (tmp_path / "checkpoints/mine.safetensors").write_bytes(b"mine")
    assert begin("b").load("0f-1-listed") is None
    assert contents(tmp_path / "set-aside/1") == {"checkpoints/0f-1-listed.safetensors": b"epochs of work"}
    checkpoints = begin("b")
    checkpoints.save("0f-2-search", Checkpoint(b""))
    checkpoints.clear()
    assert contents(tmp_path / "checkpoints") == {"mine.safetensors": b"mine"}


@pytest.mark.parametrize("value", [..., 1.5])
@pytest.mark.parametrize("key", ["format", "id", "name", "versions", "variants", "seeds", "listed", "notes"])
def test_a_manifest_with_a_bad_key_is_named_and_repaired(key, value, tmp_path):
    folder = shutil.copytree(FOLDERS / "format-1", tmp_path / "out")
    manifest = Results(folder).manifest
    changed = {name: each for name, each in (manifest | {key: value}).items() if each is not ...}
    (folder / "manifest.json").write_text(json.dumps(changed))
    with pytest.raises(DlstmError, match=rf"manifest\.json is damaged \(.*`{key}`.*dlstm repair"):
        Results(folder)
    assert repair(folder).can_resume == (key != "variants")
    assert len(Results(folder).trials) == 4
    assert all(Results(folder).manifest[name] == manifest[name] for name in manifest if name != key)


@pytest.mark.slow
def test_a_lost_manifest_and_a_lost_sweep_file_are_named_and_the_advice_works(tmp_path):
    folder = shutil.copytree(FOLDERS / "format-2", tmp_path / "out")
    (folder / "manifest.json").unlink()
    for use in Results, lambda path: write(path, [1]):
        with pytest.raises(DlstmError, match=r"manifest\.json is missing.*dlstm repair"):
            use(folder)
    repair(folder)
    assert "gated-feedback" in report(folder).read_text(encoding="utf-8")

    (folder / "sweep.yaml").unlink()
    with pytest.raises(DlstmError, match=r"sweep\.yaml is missing.*run the sweep again"):
        Folder(folder).sweep_text()
    resume(folder)
    assert Folder(folder).sweep_text() == ""


def test_a_damaged_record_is_named_and_can_be_deleted(folder):
    (folder / "commits.json").write_text('{"tables": []}')
    with pytest.raises(DlstmError, match=r"commits\.json is damaged.*delete it"):
        trials_in(folder)
    (folder / "commits.json").unlink()
    assert resume(folder) == []
    assert trials_in(folder) == [1, 2, 3]


@pytest.mark.parametrize("number", [errno.EROFS, errno.EIO, errno.ENOSPC])
def test_any_failure_of_the_disk_says_how_to_resume(folder, number, monkeypatch):
    def failing(_):
        if (folder / "epochs/00000004.parquet").exists():
            raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing)
        with pytest.raises(DlstmError, match=f"{os.strerror(number)}.*run the command again to resume"):
            write(folder, [4])
    assert resume(folder) == []
    assert trials_in(folder) == sorted(Folder(folder).trials_with_weights()) == [1, 2, 3]


def test_an_archive_notices_a_later_loss_too(folder, tmp_path):
    pack(Folder(folder), tmp_path / "all.zip")
    unpack(tmp_path / "all.zip", tmp_path / "fetched")
    (tmp_path / "fetched/trials/00000003.parquet").unlink()
    with pytest.raises(DlstmError, match="is missing trials/00000003"):
        trials_in(tmp_path / "fetched")

"""A folder's own store when it is new, damaged, read-only or someone else's. Each message's advice is followed."""

import os
import re
import shlex
import shutil
import sqlite3
import tomllib
from contextlib import closing
from importlib.metadata import version

import pytest

from dlstm import DlstmError, Results
from dlstm.results.folder import Folder
from dlstm.tracking.artifacts import add_artifacts
from dlstm.tracking.mirror import Mirror
from dlstm.tracking.mirror_process import sync
from dlstm.tracking.own_store import prepare_store
from dlstm.tracking.store import local_uri
from helpers import FOLDERS, ROOT, command
from processes import AS_ROOT, works
from results.samples import contents

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    return Folder(shutil.copytree(FOLDERS / "format-2", tmp_path / "it's theirs"))


def mirrored(folder):
    mirror = Mirror(Results(folder.path), None)
    mirror.catch_up()
    add_artifacts(mirror)
    return mirror


def execute(file, script):
    with closing(sqlite3.connect(file)) as store:
        store.executescript(script)


def test_the_version_bound_allows_only_the_minor_release_that_is_tested():
    major, minor = map(int, version("mlflow").split(".")[:2])
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert f"mlflow>={major}.{minor},<{major}.{minor + 1}" in dependencies


def test_a_store_from_the_cache_equals_a_new_one_and_names_no_other_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    dumps = []
    for name in "first", "second":
        folder = Folder(tmp_path / name)
        folder.path.mkdir()
        monkeypatch.chdir(folder.path)
        prepare_store(folder)
        monkeypatch.setattr("mlflow.MlflowClient", None)  # so the second must be a copy
        with closing(sqlite3.connect(folder.mlflow_store)) as store:
            dumps.append("\n".join(store.iterdump()))
    assert dumps[0].replace("/first/", "/second/") == dumps[1]
    assert b"/first/" not in folder.mlflow_store.read_bytes()


@pytest.mark.parametrize("fault", ["empty", "truncated", "no database", "newer", "journal"])
def test_an_unusable_store_is_left_as_it_is_and_renaming_it_works(folder, fault):
    prepare_store(folder)
    store = folder.mlflow_store
    if fault == "newer":
        execute(store, "UPDATE alembic_version SET version_num = 'ffffffffffff'")
    elif fault == "journal":  # it ends as one does that names a further file
        (folder.path / "mlflow.db-journal").write_bytes(b"name" + bytes.fromhex("d9d505f920a163d7"))
    else:
        store.write_bytes({"empty": b"", "truncated": store.read_bytes()[:100_000], "no database": b"x" * 999}[fault])
    before = store.read_bytes()
    with pytest.raises(DlstmError, match=r"(is damaged|from another version).* Rename mlflow\.db.*`dlstm sync"):
        Mirror(Results(folder.path), None)
    assert store.read_bytes() == before

    store.rename(folder.path / "old.db")
    (folder.path / "mlflow.db-wal").write_text("the old store's")
    mirror = Mirror(Results(folder.path), None)
    mirror.catch_up()
    assert len(mirror.client.search_runs([mirror.experiment])) == 7
    assert (folder.path / "set-aside/1/mlflow.db-wal").read_text() == "the old store's"


def test_sync_and_ui_give_advice_that_works_from_the_shell(folder):
    folder.mlflow_store.write_bytes(b"x" * 999)
    for name in "ui", "sync":
        said = command(name, folder.path, status=1).stderr
        assert "Rename mlflow.db" in said
    folder.mlflow_store.rename(folder.path / "old.db")
    assert "has all 4 trials" in command(*shlex.split(re.search("`dlstm (.*)`", said)[1])).stdout


def test_an_older_store_is_converted_only_by_the_advised_command(folder):
    import alembic.command
    from mlflow.db import commands
    from mlflow.store.db.utils import _get_alembic_config

    prepare_store(folder)
    alembic.command.downgrade(_get_alembic_config(local_uri(folder)), "-1")
    before = folder.mlflow_store.read_bytes()
    with pytest.raises(DlstmError, match="from another version of MLflow") as refusal:
        mirrored(folder)
    assert folder.mlflow_store.read_bytes() == before
    commands(shlex.split(re.search("`mlflow db (.*)`", str(refusal.value))[1]), standalone_mode=False)
    assert Mirror(Results(folder.path), None).experiment


def test_a_read_only_folder_fills_another_store_and_says_how_to_resume(folder, tmp_path):
    script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    prefix = ["unshare", "--mount", *AS_ROOT, "sh", "-c", script, str(folder.path)]
    if not works(*prefix, "true"):
        pytest.skip("needs mount namespaces")
    options = {"prefix": prefix, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    assert "another --tracking-uri" in command("ui", folder.path, status=1, **options).stderr
    said = command("sync", folder.path, "--tracking-uri", f"sqlite:///{tmp_path}/other.db", **options).stdout
    assert "has all 4 trials" in said
    assert "no heat maps or models" in said
    said = command("sweep", folder.sweep_file, "--out", folder.path, status=1, **options).stderr
    assert re.search("cannot be written .* run the command again to resume", said)


@pytest.mark.parametrize("name", ["mlflow.db", "mlflow.db-journal", "mlflow.db-wal", "artifacts", "artifacts/models"])
def test_a_link_in_place_of_mlflows_files_is_refused(folder, name, tmp_path):
    (folder.path / name).parent.mkdir(exist_ok=True)
    (folder.path / name).symlink_to(tmp_path / "mine")
    with pytest.raises(DlstmError, match=f"{name} is a link"):
        mirrored(folder)
    assert not (tmp_path / "mine").exists()


def test_a_link_in_place_of_the_mirrors_lock_is_refused(folder, tmp_path):
    (folder.path / ".mirror-e3b0c442.lock").symlink_to(tmp_path / "mine")
    with pytest.raises(DlstmError, match=r"\.lock is a link"):
        sync(folder.path)
    assert not (tmp_path / "mine").exists()


def test_nothing_is_written_where_someone_elses_store_says(folder, tmp_path):
    Mirror(Results(folder.path), None).catch_up()
    elsewhere = (tmp_path / "mine").as_uri()
    execute(folder.mlflow_store, f"UPDATE runs SET artifact_uri = '{elsewhere}'")
    mirror = mirrored(folder)
    [model] = mirror.client.search_logged_models([mirror.experiment])
    places = [
        model.artifact_location,
        *(run.info.artifact_uri for run in mirror.client.search_runs([mirror.experiment])),
    ]
    assert all(place.startswith(f"{folder.artifacts.as_uri()}/") for place in places)

    shutil.rmtree(folder.artifacts)
    execute(
        folder.mlflow_store,
        f"""DELETE FROM tags WHERE key IN ('dlstm.model', 'dlstm.blocks_drawn');
        CREATE TRIGGER keep BEFORE UPDATE OF artifact_uri ON runs WHEN new.artifact_uri != '{elsewhere}'
        BEGIN SELECT RAISE(IGNORE); END;
        UPDATE runs SET artifact_uri = '{elsewhere}';""",
    )
    mirrored(folder)
    assert not (tmp_path / "mine").exists()
    assert any(name.endswith("blocks.png") for name in contents(folder.artifacts))

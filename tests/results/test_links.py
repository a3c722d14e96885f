"""A folder from someone else: no symbolic link in it makes dlstm read or change a file outside."""

import shutil
import zipfile

import pytest

from dlstm import DlstmError, Results
from dlstm.results.archive import pack
from dlstm.results.checkpoints import Checkpoints
from dlstm.results.folder import Folder
from dlstm.results.repair import repair
from helpers import FOLDERS
from results.samples import contents, resume, write


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/7.safetensors").write_text("private")
    return shutil.copytree(FOLDERS / "format-2", tmp_path / "theirs")


def link_out(folder, name):
    """Move a file or folder out, and leave a link to it. Returns the link."""
    link, target = folder / name, folder.with_name("home") / "moved"
    if link.exists():
        link.rename(target)
    else:
        link.parent.mkdir(exist_ok=True)
        target = folder.with_name("home") if "." not in name[1:] else folder.with_name("home") / "7.safetensors"
    link.symlink_to(target)
    return link


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("manifest.json", Results),
        ("commits.json", lambda path: Results(path).trials),
        ("trials", lambda path: Results(path).trials),
        ("epochs/00000001-all.parquet", lambda path: Results(path).epochs),
        ("weights", lambda path: Results(path).description(2)),
        ("weights/2.safetensors", lambda path: Results(path).description(2)),
        ("weights/2.safetensors", lambda path: pack(Folder(path), path.with_name("all.zip"))),
        ("sweep.yaml", lambda path: Folder(path).sweep_text()),
        ("checkpoints/a.safetensors", lambda path: Checkpoints(Folder(path)).load("a")),
    ],
)
def test_nothing_is_read_through_a_link(folder, name, read):
    link = link_out(folder, name)
    with pytest.raises(DlstmError, match=f"{link} is a link that leads out"):
        read(folder)


@pytest.mark.parametrize("name", [".lock", ".staging", "weights", "checkpoints", "epochs", "set-aside"])
def test_nothing_is_written_through_a_link(folder, name):
    (folder / "weights/9.safetensors").write_text("has no row, so it is set aside")
    link = link_out(folder, name)
    outside = contents(folder.with_name("home"))
    with pytest.raises(DlstmError, match=f"{link} is a link.*Remove it, or replace it with a copy"):
        resume(folder)
    assert contents(folder.with_name("home")) == outside

    target = link.resolve()
    link.unlink()
    if target.name == "moved":
        shutil.copytree(target, link)
    resume(folder)
    assert len(Results(folder).trials) == 4


def test_a_staged_table_is_not_read_or_restored_through_a_link(folder):
    (folder / "epochs").rename(folder.with_name("home") / "epochs")
    (folder / ".staging").mkdir()
    (folder / ".staging/epochs").symlink_to(folder.with_name("home") / "epochs")
    for use in lambda path: Results(path).epochs, resume, repair:
        with pytest.raises(DlstmError, match="is a link"):
            use(folder)


def test_other_links_are_replaced_or_kept_but_never_followed(folder):
    for name in "trials/notes.txt", "notes.txt", "data", "sweep.yaml":
        link_out(folder, name)
    outside = contents(folder.with_name("home"))
    pack(Folder(folder), folder.with_name("all.zip"))
    with zipfile.ZipFile(folder.with_name("all.zip")) as archive:
        assert set(archive.namelist()) == contents(FOLDERS / "format-2").keys() - {"sweep.yaml"}
    write(folder, [5])
    assert contents(folder.with_name("home")) == outside
    assert (folder / "trials/notes.txt").is_symlink()
    assert not (folder / "sweep.yaml").is_symlink()

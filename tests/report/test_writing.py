"""Where the report is written, and what it reads from a folder that may be someone else's."""

import re
import shutil

import pytest

import dlstm
from analysis.made_up import folder
from dlstm.report import page
from helpers import FOLDERS, call


@pytest.fixture
def results(tmp_path):
    """It has no scores, so its report has no plots to wait for."""
    return folder(tmp_path / "results", {"stacked": [None]})


@pytest.fixture
def own_file(tmp_path):
    file = tmp_path / "thesis.html"
    file.write_text("my thesis")
    return file


def is_report(file):
    return "dlstm report</title>" in file.read_text(encoding="utf-8")


@pytest.mark.parametrize("named", [False, True])
def test_a_link_in_the_folder_is_replaced_and_not_followed(results, own_file, named):
    link = results / "report.html"
    link.symlink_to(own_file)
    assert is_report(dlstm.report(results, link if named else None))
    assert own_file.read_text() == "my thesis"


def test_a_link_of_the_users_own_is_followed(results, own_file, tmp_path):
    link = tmp_path / "latest.HTM"
    link.symlink_to(own_file)
    dlstm.report(results, link)
    assert is_report(own_file)


def test_a_sweep_file_outside_the_folder_is_not_read(results, own_file):
    link = results / "sweep.yaml"
    link.unlink()
    link.symlink_to(own_file)
    with pytest.raises(dlstm.DlstmError, match=r"sweep\.yaml is a link .* Remove it"):
        dlstm.report(results)
    link.unlink()
    assert "has no <code>sweep.yaml" in dlstm.report(results).read_text(encoding="utf-8")


@pytest.mark.parametrize("linked", ["study", "study/trials", "study/manifest.json"])
def test_a_study_outside_the_folder_is_not_read(results, tmp_path, linked):
    shutil.copytree(FOLDERS / "format-2", results / "study")
    link = results / linked
    link.symlink_to(link.rename(tmp_path / "private"))
    for read in dlstm.report, dlstm.Blocks:
        with pytest.raises(dlstm.DlstmError, match="is a link that leads out"):
            read(results)


@pytest.mark.parametrize("out", ["x.pdf", "x", "results", "."])
def test_a_name_that_is_no_page_is_refused_before_the_work_with_one_that_is(results, tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(page, "_page")
        with pytest.raises(dlstm.SpecError, match="--out") as refusal:
            dlstm.report(results, out)
    assert [file.name for file in tmp_path.iterdir()] == ["results"]
    advised = re.search(r"such as (\S+\.html)", str(refusal.value))[1]
    assert is_report(dlstm.report(results, advised))


def test_a_missing_folder_is_named(results, tmp_path):
    out = tmp_path / "new" / "x.html"
    with pytest.raises(dlstm.SpecError, match=r"no folder .*new\. Create it"):
        dlstm.report(results, out)
    out.parent.mkdir()
    assert is_report(dlstm.report(results, out))


@pytest.mark.parametrize("obstacle", ["read-only", "a folder of that name"])
def test_a_page_that_cannot_be_written_says_where_else(results, tmp_path, monkeypatch, capsys, obstacle):
    if obstacle == "read-only":  # no mode would stop a test that runs as root
        monkeypatch.setattr("os.access", lambda path, _: path != results)
    else:
        (results / "report.html").mkdir()
    with pytest.raises(dlstm.DlstmError, match="cannot be written") as refusal:
        dlstm.report(results)
    monkeypatch.setenv("HOME", str(tmp_path))
    call(capsys, "report", results, *re.search(r"as in (--out) (\S+)\.$", str(refusal.value)).groups())
    assert is_report(tmp_path / "report.html")


def test_a_variant_whose_label_begins_other_labels_can_be_chosen(results):
    opened = dlstm.Results(results)
    [protocol] = opened.manifest["variants"].values()
    opened.manifest["variants"] = {f"size={size}": protocol for size in range(199, 0, -1)}
    text = dlstm.report(opened, variant="size=1").read_text(encoding="utf-8")
    assert re.search("<h3>(.*)</h3>", text)[1] == "size=1"

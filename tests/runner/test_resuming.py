"""What a resumed folder keeps, what it refuses, and the ids that must never change."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import dlstm
from dlstm.results.folder import Folder
from dlstm.results.repair import repair
from dlstm.runner.api import plan_sweep
from dlstm.runner.config_ids import options_in_id
from dlstm.runner.defaults import default_options
from dlstm.tasks.cards import TASKS, Card
from helpers import FOLDERS, TINY_SINE, call, train_here, variant_of, write_treebank

SWEEP = {"task": TINY_SINE, "seeds": 1, "train": {"epochs": 1}, "architectures": [{"family": "stacked", "width": 2}]}


def run(spec, out, *settings):
    plan = plan_sweep(spec, settings, folder=Folder(out))
    return train_here(plan, out), plan.notices


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Sweeps of tables as release 0.3.0 wrote them, with the first answers that it predicted."""
    monkeypatch.chdir(shutil.copytree(FOLDERS / "tables-of-0.3.0", tmp_path / "released"))
    return json.loads(Path("answers.json").read_text())


def test_a_released_folder_resumes_with_the_defaults_of_its_time(released):
    before = dlstm.Results("unchanged").trials
    for seeds in 2, 3:
        results, [notice] = run("unchanged/sweep.yaml", Path("unchanged"), f"seeds={seeds}")
        assert all(part in notice for part in ("target_type=number", "class_weights=none", "monitor=score"))
    for variant in results.trials.partition_by("variant"):
        assert variant.select("config", "metric", "monitor", "^task_.*$").n_unique() == 1
        assert (len(variant), variant["config"][0] in before["config"]) == (3, True)
    assert sorted(results.trials["metric"].unique()) == ["accuracy", "mse"]


def test_a_released_table_keeps_its_fixed_schedule(released):
    plan = plan_sweep("unchanged/sweep.yaml", ["train=null"], folder=Folder(Path("unchanged")))
    assert {(train.schedule, train.epochs) for each in plan.variants for train in each.trains} == {("cosine", 2)}


def test_a_released_folder_that_is_now_read_differently_says_why(released):
    with pytest.raises(dlstm.SpecError, match=r"read differently.*newest first.*Use a new folder"):
        run("backwards/sweep.yaml", Path("backwards"), "seeds=2")
    results, _ = run("backwards/sweep.yaml", Path("backwards"), "seeds=2", "task.time=none", "task.inputs=null")
    assert (len(results.trials), results.trials["config"].n_unique()) == (2, 1)


@pytest.mark.parametrize("folder", ["unchanged", "backwards"])
def test_a_released_model_predicts_as_it_did(released, folder):
    for trial, path in dlstm.Results(folder).trials.select("trial", "task_path").rows():
        assert dlstm.predict(folder, trial, path).answers[:8] == pytest.approx(released[path], abs=1e-5)


def test_unset_options_come_from_the_folder_and_set_ones_must_agree(tmp_path):
    first = "task.data_seed=[3, 4]", "train.batch_size=[8, 16]", "train.schedule=constant", "params=77"
    before, notices = run(SWEEP, tmp_path, *first)
    ids = set(before.trials["config"])
    assert (len(ids), notices) == (4, [])
    results, [notice] = run(SWEEP, tmp_path, "seeds=2")
    assert (len(results.trials), set(results.trials["config"])) == (8, ids)
    assert all(setting in notice for setting in first)
    assert notice in (tmp_path / "sweep.yaml").read_text()
    with pytest.raises(dlstm.SpecError, match=r"train.schedule = 'cosine'.*holds results for 'constant'"):
        run(SWEEP, tmp_path, "train.schedule=cosine")


def test_an_edit_of_the_users_card_is_not_overruled(tmp_path):
    card = tmp_path / "card.yaml"
    sweep = SWEEP | {"task": TINY_SINE | {"name": str(card)}}
    card.write_text("task: sine\ntrain: {batch_size: 8}")
    run(sweep, tmp_path / "out")
    card.write_text("task: sine\ntrain: {batch_size: 9}")
    with pytest.raises(dlstm.SpecError, match="batch_size = 9"):
        run(sweep, tmp_path / "out")


def test_a_changed_module_beside_the_task_is_named(tmp_path):
    peaks = (FOLDERS.parents[1] / "tasks/peaks.py").read_text().replace("import dlstm", "import dlstm, noise")
    (tmp_path / "mine.py").write_text(peaks)
    sweep = SWEEP | {"task": {"name": f"{tmp_path}/mine.py:Peaks", "samples": 8}}
    for source in "LEVEL = 1", "LEVEL = 1  # a remark changes nothing":
        (tmp_path / "noise.py").write_text(source)
        run(sweep, tmp_path / "out")
    (tmp_path / "noise.py").write_text("LEVEL = 2")
    with pytest.raises(dlstm.SpecError, match=r"noise\.py.*has changed"):
        run(sweep, tmp_path / "out", "seeds=2")


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("manifest.json", r"manifest\.json is missing"),
        ("trials", "is missing trials/"),
        ("epochs", "is missing epochs/"),
    ],
)
def test_a_dry_run_refuses_a_folder_that_has_lost_files(tmp_path, capsys, lost, message):
    folder = shutil.copytree(FOLDERS / "format-3", tmp_path / "out", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(dlstm.DlstmError, match=f"{message}.*dlstm repair"):
        call(capsys, "sweep", folder / "sweep.yaml", "--out", folder, "--dry-run")


def test_a_folder_with_a_rebuilt_manifest_says_why_it_cannot_resume(tmp_path):
    run(SWEEP, tmp_path)
    (tmp_path / "manifest.json").unlink()
    repair(tmp_path)
    with pytest.raises(dlstm.DlstmError, match=r"cannot be resumed: its manifest was lost.*new folder"):
        run(SWEEP, tmp_path, "seeds=2")


def test_classes_under_other_names_are_refused(tmp_path):
    sweep = SWEEP | {"task": {"name": "pos", "treebank": tmp_path / "bank", "characters": "none"}}
    write_treebank(tmp_path / "bank", ["a/NN b/VB"])
    run(sweep, tmp_path / "out")
    write_treebank(tmp_path / "bank", ["a/nn b/vb"])
    with pytest.raises(dlstm.SpecError, match=r"'nn'.*answer 'NN'"):
        run(sweep, tmp_path / "out")


@pytest.mark.parametrize(
    ("task", "released_id"),
    [
        ("sine", "7e584656b4ef"),
        ("reversal", "993682c9dcd3"),
        ({"name": "table", "path": "newest-first.csv", "target": "y"}, "1f320b03eeca"),
    ],
)
def test_ids_are_those_of_release_0_3_0(released, task, released_id):
    variant = variant_of(task, train={"epochs": 30})  # which was the default of all three
    assert variant.config_id(next(iter(variant.listed))) == released_id


def test_a_new_option_changes_an_id_only_away_from_its_default():
    @dataclass(frozen=True)
    class Later(TASKS["sine"]):
        __module__ = "dlstm.tasks.later"
        jitter: float = 0.5

    defaults = default_options(Card("sine", Later, {}, 1, {}))
    assert options_in_id(Later, {"gamma": 1, "jitter": 0.5}, defaults) == {"gamma": 1}
    assert options_in_id(Later, {"gamma": 1, "jitter": 0.1}, defaults) == {"gamma": 1, "jitter": 0.1}
    variant = variant_of(TINY_SINE, train={"monitor": ["both", "score"]})
    assert len(set(map(variant.config_id, variant.listed))) == 2

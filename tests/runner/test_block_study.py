"""How a block study runs, stops and refuses. What it concludes is tested in tests/analysis."""

import shutil
import signal
from contextlib import nullcontext

import polars as pl
import pytest

import dlstm
from dlstm.runner.api import plan_sweep
from helpers import TINY_SINE, command, train_here
from processes import committed, hear, running, save

SWEEP = {"task": TINY_SINE, "seeds": 2, "train": {"epochs": 1}, "architectures": [{"pattern": "xx/xx", "width": 4}]}


@pytest.fixture
def out(tmp_path):
    train_here(plan_sweep(SWEEP), tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def study(monkeypatch):
    """`dlstm.study_blocks` without Ray. It returns the seeds that were trained."""
    monkeypatch.setattr("dlstm.runner.block_study.in_stages", lambda *_: nullcontext(train_here))

    def run(folder, **options):
        dlstm.study_blocks(folder, penalties=[0.1], progress=False, **options)
        return set(dlstm.Results(folder / "study").trials["seed"])

    return run


@pytest.mark.slow
def test_a_study_keeps_its_finished_trials_after_sigterm_and_resumes_on_real_workers(out):
    arguments = "blocks", out, "--study", "--penalties", "0.1", "--workers", "1", "--hang-seconds", "900"
    with running(*arguments) as driver:
        hear(driver, "complete")
        driver.send_signal(signal.SIGTERM)
        assert "run the same command again" in driver.stderr.read()
    assert driver.returncode == 128 + signal.SIGTERM
    assert committed(out / "study") >= 1

    command(*arguments)
    trained = dlstm.Results(out / "study").trials.select("pattern", "block_penalty", "seed", "status").rows()
    assert sorted(trained) == [(*each, seed, "complete") for each in [("x./xx", 0), ("xx/xx", 0.1)] for seed in (1, 2)]


def test_a_study_runs_in_two_stages(out, monkeypatch, capsys):
    monkeypatch.setattr("dlstm.runner.block_study.in_stages", lambda *_: nullcontext(train_here))
    dlstm.study_blocks(out, penalties=[0.1])
    assert capsys.readouterr().err.count("Block study:") == 2


def test_a_study_that_recorded_only_failures_is_trained_again(out, monkeypatch):
    stages = []

    def run_stage(plan, study_folder):
        stages.append(list(plan.variants[0].listed))
        if len(stages) == 1:
            train_here(plan, study_folder)
            for file in study_folder.glob("trials/*.parquet"):
                pl.read_parquet(file).with_columns(status=pl.lit("failed")).write_parquet(file)

    monkeypatch.setattr("dlstm.runner.block_study.in_stages", lambda *_: nullcontext(run_stage))
    for _ in range(2):
        dlstm.study_blocks(out, penalties=[0.1], progress=False)
    assert stages == [stages[0], stages[0]]


@pytest.mark.parametrize("link", ["study", "study/weights"])
def test_no_link_is_followed_out_of_the_folder(out, study, tmp_path, link):
    (tmp_path / "mine").mkdir()
    (out / link).parent.mkdir(exist_ok=True)
    (out / link).symlink_to(tmp_path / "mine")
    with pytest.raises(dlstm.DlstmError, match=r"leads out of .* Remove it"):
        study(out)
    assert list((tmp_path / "mine").iterdir()) == []
    (out / link).unlink()
    assert study(out) == {1, 2}


def test_other_files_in_the_studys_place_can_be_moved_away(out, study, tmp_path):
    (out / "study").mkdir()
    (out / "study/notes.txt").touch()
    with pytest.raises(dlstm.DlstmError, match="Move it away"):
        study(out)
    shutil.move(out / "study", tmp_path / "away")
    assert study(out) == {1, 2}


def test_a_sweep_of_one_seed_is_extended_as_advised(study, tmp_path):
    spec, out = save(tmp_path / "sweep.yaml", SWEEP | {"seeds": 1}), tmp_path / "out"
    train_here(plan_sweep(spec), out)
    with pytest.raises(dlstm.SpecError, match="again with --set seeds=3"):
        study(out, spec=spec)
    train_here(plan_sweep(spec, ["seeds=3"]), out)
    assert study(out, spec=spec) == {1, 2, 3}


def test_another_sweep_file_is_refused_with_advice_that_fits_a_study(out, study):
    other = SWEEP | {"train": {"epochs": 2}}
    with pytest.raises(dlstm.SpecError, match=r"train\.epochs = 2.*unlike these\. Name the sweep .* repeat any --set"):
        study(out, spec=other)
    assert study(out, spec=other, settings=["train.epochs=1"]) == {1, 2}

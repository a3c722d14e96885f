"""The commands that an unsettled answer prints do what they say, when a shell runs them."""

import subprocess
from contextlib import chdir, nullcontext
from pathlib import Path

import pytest
import yaml

import dlstm
from analysis.made_up import errors, series
from analysis.test_blocks import TASK
from dlstm.analysis.commands import Commands
from dlstm.runner import api
from helpers import TINY_SINE, call, table_text, train_here
from in_process import ScriptedPool, drive

AWKWARD = "-it's $HOME; a `b`"


def needs_three(spec, epoch):
    """An error that falls when the lookahead reaches 3. Without taps it then rises again."""
    architecture = spec.config.architecture
    if architecture.lookahead < 3:
        return 0.5
    return 0.1 if architecture.output_taps > 1 else 0.6


class ScoringPool(ScriptedPool):
    """Gives each trial its validation score as its test score."""

    def updates(self):
        for spec, update in super().updates():
            if hasattr(update, "test_score"):
                update.test_score = update.best.valid_score + spec.seed * 1e-4
            yield spec, update


@pytest.fixture
def paste(monkeypatch, capsys, tmp_path):
    """Return a function that runs a command line. Bash splits it, and sweeps get made-up scores without Ray."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(api, "connected", lambda *_: nullcontext())
    monkeypatch.setattr(
        "dlstm.runner.run.run_plan", lambda plan, out, *_: drive(plan, out, ScoringPool(needs_three, 2))
    )

    def run(command):
        echo = 'dlstm() { printf "%s\\0" "$PWD" "$@"; printf "\\n"; }; '
        lines = subprocess.check_output(["bash", "-c", echo + command], text=True).splitlines()
        for folder, *words in (line.split("\0")[:-1] for line in lines):
            with chdir(folder):
                output = call(capsys, *words)
        return output

    return run


def table_sweep(architectures, **rest):
    """Sweep a table that lies beside its sweep file, in another folder than the working one."""
    (data := Path("my data")).mkdir()
    (data / "table.csv").write_text(table_text(4000))
    task = {"name": "table", "path": "table.csv", "target": "y", "window": 16, "context": 4}
    sweep = {"task": task, "params": 2000, "train": {"epochs": 20}, "architectures": architectures, **rest}
    (data / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    return dlstm.sweep(data / "sweep.yaml", AWKWARD, progress=False)


def command_for(reason, folder=AWKWARD):
    [answer] = dlstm.answers(folder)
    return next(point["command"] for point in answer["unsettled"] if point["reason"] == reason)


def lookahead(folder=AWKWARD):
    return tuple(dlstm.answers(folder)[0]["lookahead"].values())


@pytest.mark.slow
def test_following_the_advice_leads_from_a_failed_plain_series_to_the_exact_lookahead(paste):
    table_sweep([{"family": "unconstrained", "delay": [0, 1, 4]}], seeds=1)
    assert lookahead() == (0, None)
    paste(command_for("no tapped series"))
    assert lookahead() == (0, 4)
    paste(command_for("seeds"))
    assert lookahead() == (2, 4)
    assert "3 is needed and is enough" in paste(command_for("gap"))
    assert set(dlstm.compare(AWKWARD).table["seeds"]) == {3}


def test_a_lookahead_beyond_a_tables_context_goes_into_a_new_folder(paste):
    table_sweep([{"family": "tapped", "lookahead": [0, 2, 4]}])
    assert "Of the lookaheads up to 8, 4 is enough" in paste(command_for("longest lookahead"))
    assert dlstm.answers(f"{AWKWARD}-lookahead-8")[0]["longest_lookahead"] == 8


@pytest.mark.parametrize(
    ("method", "train", "column", "value"),
    [
        ("more_epochs", {"epochs": 5}, "max_epochs", 20),
        ("more_epochs", {"max_epochs": 5}, "max_epochs", 20),
        ("more_test_data", {}, "task_eval_samples", 256),
    ],
)
def test_other_training_or_data_goes_into_a_new_folder(paste, method, train, column, value):
    results = dlstm.sweep({"task": TINY_SINE, "train": train, "architectures": ["stacked"]}, "old", progress=False)
    paste(getattr(Commands([results]), method)(dlstm.compare(results).table.row(0, named=True)))
    [new] = Path().glob("old-*")
    assert set(dlstm.Results(new).trials[column]) == {value}


@pytest.mark.parametrize(
    "entry",
    [
        {"family": "skip", "width": 5, "lookahead": [0, 4]},
        {"pattern": "xg/xx", "outputs": "all", "input_taps": 2, "lookahead": [0, 4]},
        [{"family": "constrained", "lookahead": each, "output_taps": each + 1} for each in (0, 4)],
        [{"family": "tapped", "lookahead": each, "input_taps": each + 1} for each in (0, 4)],
    ],
)
def test_added_networks_join_the_series(paste, entry):
    results = table_sweep(entry if isinstance(entry, list) else [entry], seeds=1)
    [findings] = dlstm.compare(results).findings_by_group.values()
    entries = findings.series_finding.series.sweep_entries([1, 3])
    paste(Commands([results]).more_architectures(entries, 3, findings.rows[0]))
    [findings] = dlstm.compare(results).findings_by_group.values()
    assert findings.series_finding.series.lookaheads == [0, 1, 3, 4]


def test_the_wider_margin_that_is_offered_settles_the_lookahead(paste):
    luck = [0.1, -0.1] * 10
    errors(Path(AWKWARD), series("tapped", {0: 0.5, 4: 0.1}) | series("tapped", {2: 0.12}, columns={"parts": luck}))
    assert lookahead() == (1, 4)
    assert "2 is enough" in paste(command_for("test data"))


def test_networks_that_were_still_improving_are_named(tmp_path):
    configs = series("tapped", {0: 0.5, 1: 0.1}) | series("tapped", {2: 0.11}, columns={"best_epoch": 10})
    [point] = dlstm.answers(errors(tmp_path, configs))[0]["unsettled"]
    assert point["text"].startswith("tapped-1x48-d2 was still improving")


@pytest.mark.slow
def test_the_advised_block_study_finds_a_task_beside_the_sweep_file_and_adds_seeds(paste, monkeypatch):
    monkeypatch.setattr("dlstm.runner.run.run_plan", train_here)
    monkeypatch.setattr("dlstm.runner.block_study.in_stages", lambda *_: nullcontext(train_here))
    (own := Path("my task")).mkdir()
    (own / "planted.py").write_text(TASK)
    sweep = {"task": {"name": "planted.py:Planted", "ahead": 1}, "seeds": 1}
    sweep["train"] = {"epochs": 4, "batch_size": 32, "learning_rate": 0.03}
    sweep["architectures"] = [{"family": "skip", "width": 8, "delay": 2}]
    (own / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    dlstm.sweep(own / "sweep.yaml", AWKWARD, progress=False)
    [point] = dlstm.Blocks(AWKWARD).networks()[0].open_points()
    assert "Block 1 to 3 is needed" in paste(point.command)


def test_a_block_study_finds_a_table_beside_the_sweep_file(paste, monkeypatch):
    stage = nullcontext(lambda plan, out: drive(plan, out, ScoringPool(needs_three, 2)))
    monkeypatch.setattr("dlstm.runner.block_study.in_stages", lambda *_: stage)
    table_sweep([{"pattern": "xx/xx"}], seeds=2)
    dlstm.study_blocks(AWKWARD, penalties=[0.1], progress=False)
    assert str(Path.cwd()) not in Path(AWKWARD, "manifest.json").read_text()
    assert 0.1 in dlstm.Results(Path(AWKWARD, "study")).trials["block_penalty"]


def test_several_folders_get_the_reason_without_a_command(tmp_path):
    folders = [errors(tmp_path / name, series("tapped", {0: 0.5, 4: 0.1, 8: 0.1})) for name in "ab"]
    [point] = dlstm.compare(folders).open_points("task")
    assert (point.reason, point.command) == ("gap", None)

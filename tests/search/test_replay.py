"""A replay against a live search, and against closed forms."""

import itertools
import json
import math
import re
import shutil
import statistics
import sys
from pathlib import Path

import pytest
import yaml

import dlstm
from dlstm.cli import main
from dlstm.cluster.connection import connected
from dlstm.cluster.resources import Resources
from dlstm.results.folder import Folder
from dlstm.results.reader import config_of
from dlstm.runner.api import plan_sweep
from dlstm.runner.replay import BASELINE, compare_strategies, read_recorded_sweeps
from dlstm.search.replay import RecordedSweep, Recording, replay_trials
from dlstm.spec.search import Strategy
from helpers import FOLDERS, TINY_SINE, train_here
from search.made_up import record, space_of

SWEEP = {
    "task": {"name": "reversal", "length": 3, "samples": 100, "eval_samples": 50},
    "params": 300,
    "seeds": 1,
    "train": {"epochs": 5, "batch_size": [40, 50], "learning_rate": 0.1},
    "search": {"trials": "all", "finalists": 1, "layers": [1, 2], "blocks": ["empty", "filled"], "delay": range(5)},
}


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    """An exhaustive sweep, and two pruned searches of its space."""
    with connected(Resources(workers=1)):
        return [
            dlstm.sweep(SWEEP, tmp_path_factory.mktemp("sweep"), settings=settings, workers=1, progress=False)
            for settings in (
                [],
                ["search.trials=99"],
                ["search.trials=99", "search.sampler=tpe", "search.pruner=halving"],
            )
        ]


@pytest.fixture
def exhaustive(sweeps):
    return sweeps[0]


@pytest.mark.slow
@pytest.mark.parametrize(("index", "strategy"), [(1, Strategy()), (2, Strategy("tpe", "halving"))])
def test_a_replay_runs_the_trials_of_a_live_search(sweeps, index, strategy):
    [table], epochs = read_recorded_sweeps(sweeps[0]), sweeps[index].epochs
    searched = sweeps[index].trials.filter(origin="search")
    live = [
        (config_of(row), row["status"], epochs.filter(trial=row["trial"])["valid_score"].to_list())
        for row in searched.iter_rows(named=True)
    ]
    assert len(live) == (5 + 2 * 4) * 2  # two layers need a delay
    assert set(searched["status"]) == {"complete", "pruned"}
    assert list(replay_trials(table, strategy, seed=0)) == live
    assert {(c.train.batch_size, each.steps_per_epoch) for c, each in table.recordings.items()} == {(40, 3), (50, 2)}


def made_up_table(count, recording):
    """Lookaheads from 0 to `count` - 1, with `recording(lookahead)` for each. Lower is better."""
    search = {"trials": "all", "layers": 1, "width": 4, "lookahead": list(range(count))}
    space = space_of(search)
    recordings = record(space, lambda config: recording(config.architecture.lookahead))
    return RecordedSweep("made up", "mse", False, space, recordings)


def test_random_search_takes_the_steps_of_its_closed_form():
    table = made_up_table(50, lambda lookahead: Recording("complete", [99.0, lookahead], 7))
    repeats = compare_strategies(table, [], 400, percent=8, workers=1).searches[BASELINE]
    steps = [each.steps for each in repeats]
    assert table.shuffled_steps(8) == pytest.approx(14 * (50 + 1) / (4 + 1))
    assert statistics.fmean(steps) == pytest.approx(14 * 51 / 5, abs=3 * statistics.stdev(steps) / math.sqrt(400))
    assert all(each.found and each.regrets[-1][0] == each.steps for each in repeats)
    assert {each.regrets[-1][1] for each in repeats} == {0, 1, 2, 3}


def test_the_closed_form_with_ties_divergence_and_unequal_trials():
    curves = [[5, 1], [1, 2, 3], [9], [math.nan], [4, 4, 4, 4], [3, 2]]
    table = made_up_table(6, lambda n: Recording("diverged" if n == 3 else "complete", curves[n], n + 1))

    def steps_in(order):
        last = min(order.index(0), order.index(1))
        return sum(len(curves[n]) * (n + 1) for n in order[: last + 1])

    assert table.top_regrets(2) == [0, 0]
    assert table.shuffled_steps(2) == pytest.approx(statistics.fmean(map(steps_in, itertools.permutations(range(6)))))


@pytest.mark.parametrize("sampler", ["guided", "tpe"])
def test_a_sampler_learns_to_avoid_what_diverges(sampler):
    table = made_up_table(
        200, lambda n: Recording("complete", [-n], 1) if n >= 150 else Recording("diverged", [math.nan], 1)
    )
    trials = list(itertools.islice(replay_trials(table, Strategy(sampler), seed=0), 40))
    assert sum(trial.status == "diverged" for trial in trials[20:]) < 10  # at random, 15 would


def test_a_search_that_prunes_the_best_has_missed():
    table = made_up_table(8, lambda n: Recording("complete", [n] * 20 if n else [9] * 19 + [0], 1))
    strategy = Strategy("random", "halving")
    repeats = compare_strategies(table, [strategy], 40, percent=0, workers=1).searches[strategy]
    assert {(each.found, each.trials) for each in repeats} == {(True, 1), (False, 8)}


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["dlstm", "replay", *map(str, arguments), "--workers", "1"])
    main()


@pytest.mark.slow
def test_the_command_prints_a_table_and_draws_a_plot(exhaustive, monkeypatch, capsys):
    run(monkeypatch, exhaustive.path, "--repeats", 5, "--top", 100, "--search", "TPE+none")
    lines = {line.split()[0]: line.split() for line in capsys.readouterr().out.splitlines() if line}
    for strategy in "random+none", "tpe+none":  # the first trial is among the best 100%
        assert 10 <= float(lines[strategy][1]) <= 15
        assert lines[strategy][-2:] == ["1", "0"]
    assert (exhaustive.path / "replay.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--search", "tpe"], "--search = 'tpe': write a sampler and a pruner"),
        (["--search", "tpe+halfing"], "Did you mean 'halving'"),
        (["--repeats", "1"], "--repeats = '1': use a whole number from 2"),
        (["--plot", "no/such/plot.png"], "in a folder that exists"),
        ([], "does not say how long an epoch is"),
    ],
)
def test_mistakes(arguments, message, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, FOLDERS / "format-1", *arguments)
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_sweep_that_left_configurations_out_is_refused(exhaustive, tmp_path):
    folder = Path(shutil.copytree(exhaustive.path, tmp_path / "partial"))
    wider = SWEEP | {"search": SWEEP["search"] | {"delay": [0, 1, 2, 3, 4, 5]}}
    (folder / "sweep.yaml").write_text(yaml.safe_dump(wider))
    with pytest.raises(dlstm.DlstmError, match=r"has 26 configurations of reversal, but not all: .*-d5.* is missing"):
        read_recorded_sweeps(dlstm.Results(folder))


SMALL_SWEEP = {
    "task": TINY_SINE,
    "seeds": 1,
    "train": {"epochs": 2},
    "search": {"trials": "all", "finalists": 1, "layers": 1, "width": 2, "lookahead": [0, 1, 2]},
}


@pytest.fixture(scope="module")
def small_folder(tmp_path_factory):
    return train_here(plan_sweep(SMALL_SWEEP), tmp_path_factory.mktemp("small")).path


@pytest.fixture
def folder(small_folder, tmp_path):
    return Path(shutil.copytree(small_folder, tmp_path / "theirs"))


def refusal(folder):
    with pytest.raises(dlstm.DlstmError) as raised:
        read_recorded_sweeps(dlstm.Results(folder))
    return str(raised.value)


def test_the_plot_replaces_a_link_and_leaves_its_target(folder, tmp_path, monkeypatch):
    mine = tmp_path / "mine.txt"
    mine.write_text("mine")
    (folder / "replay.png").symlink_to(mine)
    run(monkeypatch, folder, "--repeats", 2)
    assert mine.read_text() == "mine"
    assert (folder / "replay.png").read_bytes().startswith(b"\x89PNG")


def test_a_plot_that_cannot_be_written_can_go_elsewhere(folder, tmp_path, monkeypatch, capsys):
    (folder / "replay.png").mkdir()
    with pytest.raises(SystemExit):
        run(monkeypatch, folder, "--repeats", 2)
    assert "Name another file with --plot" in capsys.readouterr().err
    run(monkeypatch, folder, "--repeats", 2, "--plot", tmp_path / "plot.SVG")
    assert "<svg" in (tmp_path / "plot.SVG").read_text()


def test_a_sweep_file_that_is_a_link_out_of_the_folder_is_not_read(folder, tmp_path):
    (folder / "sweep.yaml").rename(tmp_path / "private.yaml")
    (folder / "sweep.yaml").symlink_to(tmp_path / "private.yaml")
    assert "sweep.yaml is a link that leads out of" in refusal(folder)


def test_a_changed_sweep_file_is_named(folder):
    changed = SMALL_SWEEP | {"search": SMALL_SWEEP["search"] | {"width": [2, 3]}}
    (folder / "sweep.yaml").write_text(yaml.safe_dump(changed))
    assert "is not in the space that" in refusal(folder)


def test_an_option_that_the_manifest_lacks_has_its_earlier_value(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["variants"]["sine"]["train"]["monitor"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    [recorded] = read_recorded_sweeps(dlstm.Results(folder))
    assert [config.train.monitor for config in recorded.recordings] == ["score"] * 3


def follow_advice(folder):
    """Run the sweep into the folder, as the refusal says. Returns the number of configurations to replay."""
    advice = refusal(folder)
    assert "into it" in advice
    plan = plan_sweep(folder / "sweep.yaml", re.findall(r"--set (\S+)", advice), folder=Folder(folder))
    results = train_here(plan, folder)
    [recorded] = read_recorded_sweeps(results)
    return len(recorded.recordings)


@pytest.mark.parametrize("limit", ["search.trials=1", "search.minutes=1e-9"])
def test_the_advice_completes_a_search_that_was_cut_short(tmp_path, limit):
    assert follow_advice(train_here(plan_sweep(SMALL_SWEEP, [limit]), tmp_path).path) == 3


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_the_advice_makes_an_earlier_format_replayable(tmp_path, name):
    assert follow_advice(Path(shutil.copytree(FOLDERS / name, tmp_path / name))) == 3 * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["search.layers=5", "search.trials=1"], "too large for that. Narrow it to at most 100,000"),
        (["train.learning_rate=1e38"], "diverged or failed.* into a new folder"),
        (["search=null", "architectures=[skip]"], "has no search to replay.* into a new folder"),
    ],
)
def test_no_rerun_is_advised_where_it_cannot_help(tmp_path, settings, message):
    assert re.search(message, refusal(train_here(plan_sweep(SMALL_SWEEP, settings), tmp_path).path))

"""A replay against a live search, and against closed forms."""

import itertools
import math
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
from dlstm.results.reader import config_of
from dlstm.search.replay.recordings import read_tables
from dlstm.search.replay.repeats import BASELINE, Recording, Table, compare, replayed_trials
from dlstm.spec.search import Strategy
from helpers import FOLDERS, TINY_SINE, variant_of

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


@pytest.mark.parametrize(("index", "strategy"), [(1, Strategy()), (2, Strategy("tpe", "halving"))])
def test_a_replay_runs_the_trials_of_a_live_search(sweeps, index, strategy):
    [table], epochs = read_tables(sweeps[0]), sweeps[index].epochs
    searched = sweeps[index].trials.filter(origin="search")
    live = [
        (config_of(row), row["status"], epochs.filter(trial=row["trial"])["valid_score"].to_list())
        for row in searched.iter_rows(named=True)
    ]
    assert len(live) == (5 + 2 * 4) * 2  # two layers need a delay
    assert set(searched["status"]) == {"complete", "pruned"}
    assert list(replayed_trials(table, strategy, seed=0)) == live
    assert {(c.train.batch_size, each.steps_an_epoch) for c, each in table.recordings.items()} == {(40, 3), (50, 2)}


def made_up_table(count, recording):
    """Lookaheads from 0 to `count` - 1, with `recording(lookahead)` for each. Lower is better."""
    search = {"trials": "all", "layers": 1, "width": 4, "lookahead": list(range(count))}
    space = variant_of(TINY_SINE, search=search).space
    recordings = {space.config(each): recording(each.architecture.lookahead) for each in space.everything()}
    return Table("made up", "mse", False, space, recordings)


def test_random_search_takes_the_steps_of_its_closed_form():
    table = made_up_table(50, lambda lookahead: Recording("complete", [99.0, lookahead], 7))
    repeats = compare(table, [], 400, percent=8, workers=1).repeats[BASELINE]
    steps = [each.steps for each in repeats]
    assert table.uniform_steps(8) == pytest.approx(14 * (50 + 1) / (4 + 1))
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
    assert table.uniform_steps(2) == pytest.approx(statistics.fmean(map(steps_in, itertools.permutations(range(6)))))


@pytest.mark.parametrize("sampler", ["guided", "tpe"])
def test_a_sampler_learns_to_avoid_what_diverges(sampler):
    table = made_up_table(
        200, lambda n: Recording("complete", [-n], 1) if n >= 150 else Recording("diverged", [math.nan], 1)
    )
    trials = list(itertools.islice(replayed_trials(table, Strategy(sampler), seed=0), 40))
    assert sum(trial.status == "diverged" for trial in trials[20:]) < 10  # at random, 15 would


def test_a_search_that_prunes_the_best_has_missed():
    table = made_up_table(8, lambda n: Recording("complete", [n] * 20 if n else [9] * 19 + [0], 1))
    repeats = compare(table, [strategy := Strategy("random", "halving")], 40, percent=0, workers=1).repeats[strategy]
    assert {(each.found, each.trials) for each in repeats} == {(True, 1), (False, 8)}


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["dlstm", "replay", *map(str, arguments), "--workers", "1"])
    main()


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


def test_a_sweep_that_left_configurations_out_is_refused(exhaustive, tmp_path):
    folder = Path(shutil.copytree(exhaustive.path, tmp_path / "partial"))
    wider = SWEEP | {"search": SWEEP["search"] | {"delay": [0, 1, 2, 3, 4, 5]}}
    (folder / "sweep.yaml").write_text(yaml.safe_dump(wider))
    with pytest.raises(dlstm.DlstmError, match=r"has 26 configurations of reversal, but not all: .*-d5.* is missing"):
        read_tables(dlstm.Results(folder))

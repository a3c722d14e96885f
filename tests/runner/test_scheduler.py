"""The search and its scheduler under the real driver, fed with made-up scores instead of training."""

import itertools
import time
from collections import Counter

import optuna
import pytest

from dlstm import Architecture, SpecError
from dlstm.runner.api import plan_sweep
from dlstm.runner.budget import SearchBudget
from dlstm.spec.search import PRUNERS, SAMPLERS
from helpers import TINY_SINE
from in_process import ScriptedPool, drive


@pytest.fixture
def play(tmp_path):
    """Run a sweep to its end, or for `limit` trials, and return its rows. A second call with one `folder` resumes.

    `error(spec)` is the score of each of a trial's five epochs.
    """

    def run(search, error, limit=None, parallel=1, folder="out", **rest):
        plan = plan_sweep({"task": TINY_SINE, "seeds": 2, "train": {"epochs": 5}, "search": search, **rest})
        pool = ScriptedPool(lambda spec, _: error(spec), epochs=5, workers=parallel, limit=limit)
        return drive(plan, tmp_path / folder, pool).trials.to_dicts()

    return run


def of(origin, rows):
    return [row for row in rows if row["origin"] == origin]


def distance_from_target(spec):
    architecture = spec.config.architecture
    return abs(architecture.lookahead - 7) + 3 * abs(architecture.layers - 3) + architecture.width / 1000


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_small_space_is_used_up_exactly_once(play, parallel):
    space = {"family": ["custom", "skip", "stacked"], "layers": [2, 3], "delay": [0, 1], "width": 4}
    searched = of("search", play({"trials": 500, **space}, lambda spec: 1.0, parallel=parallel))

    possible = {Architecture("stacked", layers=layers, width=4).name for layers in (2, 3)}
    patterns = [f"x{a}/xx" for a in ".xg"] + ["x{}{}/xx{}/{}xx".format(*b) for b in itertools.product(".xg", repeat=4)]
    for pattern, delay in itertools.product(patterns, (0, 1)):
        try:
            possible.add(Architecture(pattern=pattern, width=4, delay=delay).name)
        except SpecError:
            continue
    assert len(possible) == 2 + 3 + 54
    assert sorted(row["architecture"] for row in searched) == sorted(possible)


@pytest.mark.parametrize(("sampler", "by"), [("guided", 10), ("tpe", 40)])
def test_the_search_homes_in_and_prunes(play, sampler, by):
    search = {"trials": 60, "family": "constrained", "layers": [2, 3, 4, 5], "width": {"min": 4, "max": 40}}
    rows = of("search", play(search | {"sampler": sampler, "lookahead": {"min": 0, "max": 40}}, distance_from_target))
    assert sorted(row["valid_score"] for row in rows[by : by + 20])[10] < 16 / 3  # at random, the median is 16
    assert Counter(row["status"] for row in rows)["pruned"] > 5


def test_tpe_with_the_median_pruner_improves_on_its_first_trials(play):
    search = {"trials": 60, "family": "constrained", "layers": [2, 3, 4, 5], "width": {"min": 4, "max": 40}}
    search |= {"sampler": "tpe", "pruner": "median", "lookahead": {"min": 0, "max": 40}}
    rows = of("search", play(search, distance_from_target))
    early, late = (sorted(row["valid_score"] for row in part) for part in (rows[:10], rows[-20:]))
    assert late[10] < early[5] / 3
    assert Counter(row["status"] for row in rows)["pruned"] > 5


def test_the_pruner_can_be_turned_off(play):
    rows = play({"trials": 20, "lookahead": {"min": 0, "max": 9}, "pruner": "none"}, distance_from_target)
    assert {row["status"] for row in rows} == {"complete"}


def test_finalists_are_the_best_architectures_on_fresh_seeds(play):
    search = {"trials": 25, "finalists": 2, "lookahead": {"min": 0, "max": 9}, "learning_rate": [0.1, 0.2]}
    rows = play(search, lambda spec: distance_from_target(spec) + spec.trial / 1e6)
    complete = sorted((r for r in of("search", rows) if r["status"] == "complete"), key=lambda r: r["valid_score"])
    best = list(dict.fromkeys(row["architecture"] for row in complete))[:2]
    assert {row["seed"] for row in of("search", rows)} == {0}
    assert sorted((r["architecture"], r["seed"]) for r in of("finalist", rows)) == sorted(
        itertools.product(best, [1, 2])
    )


def test_a_finalist_that_is_listed_is_not_trained_again(play):
    rows = play({"trials": 5, "family": "skip"}, lambda spec: 1.0, architectures=["skip"])
    assert Counter(row["origin"] for row in rows) == {"search": 1, "listed": 2}


def test_each_listed_architecture_picks_its_own_learning_rate(play):
    def error(spec):
        return spec.config.train.learning_rate * (1 if spec.config.architecture.family == "stacked" else -1)

    search = {"trials": 2, "learning_rate": {"min": 1e-4, "max": 1e-1}}
    rows = play(search, error, parallel=3, architectures=["stacked", "bidirectional"])
    tried = sorted({row["learning_rate"] for row in of("tuning", rows)})
    assert tried == pytest.approx([10**-3.5, 10**-2.5, 10**-1.5], rel=0.1)
    chosen = {(row["family"], row["learning_rate"]) for row in of("listed", rows)}
    assert chosen == {("stacked", tried[0]), ("bidirectional", tried[-1])}


def test_lists_in_params_and_train_are_searched_too(play):
    rows = play({"trials": 9, "family": "skip"}, lambda spec: 1.0, params=[500, 5000], train={"batch_size": [8, 16]})
    assert len({(row["width"], row["batch_size"]) for row in of("search", rows)}) == len(of("search", rows)) == 4


@pytest.mark.parametrize("stop", [2, 9, 18, 21])
def test_resuming_anywhere_ends_with_the_same_counts_and_no_repeats(play, stop):
    search = {"trials": 14, "layers": [2, 3], "lookahead": [0, 1], "learning_rate": {"min": 0.01, "max": 0.02}}
    assert len(play(search, distance_from_target, limit=stop, architectures=["stacked"])) == stop
    rows = play(search, distance_from_target, architectures=["stacked"])
    assert Counter(row["origin"] for row in rows) == {"tuning": 3, "search": 14, "listed": 2, "finalist": 6}
    assert len({(row["config"], row["seed"]) for row in rows}) == len(rows)


def test_a_search_repeats_with_one_worker(play):
    search = {"trials": 15, "lookahead": {"min": 0, "max": 9}}
    first, second, other = (
        [row["config"] for row in play(search | {"seed": seed}, distance_from_target, folder=folder)]
        for seed, folder in [(0, "a"), (0, "b"), (1, "c")]
    )
    assert first == second != other


def test_all_trials_are_counted_beforehand_and_trained_in_full(play):
    search = {"trials": "ALL", "pruner": "median", "family": ["custom", "skip"], "layers": 2, "delay": [0, 1, 2]}
    rest = {"params": [500, 5000]}
    rows = of("search", play(search, distance_from_target, **rest))
    assert (len({row["config"] for row in rows}), {row["status"] for row in rows}) == (3 * 2 * 2, {"complete"})
    assert plan_sweep({"task": TINY_SINE, "search": search, **rest}).variants[0].trial_counts(1)["search"] == len(rows)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("pruner", PRUNERS)
def test_any_sampler_and_pruner_resume_any_other(play, sampler, pruner):
    search = {"trials": 16, "layers": 1, "width": 4, "lookahead": {"min": 0, "max": 15}}
    play(search | {"pruner": "none"}, distance_from_target, limit=6)
    rows = of("search", play(search | {"sampler": sampler, "pruner": pruner}, distance_from_target))
    assert sorted(row["lookahead"] for row in rows) == list(range(16))
    assert min(rows, key=lambda row: row["valid_score"])["status"] == "complete"
    assert any(row["status"] == "pruned" for row in rows) == (pruner != "none")


def test_pruned_trials_fill_up_the_finalists(play):
    rows = play({"trials": 6, "pruner": "halving", "lookahead": {"min": 0, "max": 9}}, lambda spec: spec.trial)
    searched = of("search", rows)
    assert [row["status"] for row in searched] == ["complete"] + ["pruned"] * 5
    assert {row["config"] for row in of("finalist", rows)} == {row["config"] for row in searched[:3]}


@pytest.mark.parametrize(("trials", "ends"), [(49, [5, 5, 5, 5, 5]), (50, [1, 1, 1, 3, 5])])
def test_only_a_large_search_stops_its_first_trials_however_good(play, trials, ends):
    rows = play(
        {"trials": trials, "pruner": "halving", "lookahead": {"min": 0, "max": 9}},
        lambda spec: -spec.trial,
        limit=5,
        train={"epochs": 11},
    )
    assert [row["epochs"] for row in rows] == ends


def test_the_history_is_bounded_and_keeps_the_best(play, monkeypatch):
    known, ask = [], optuna.Study.ask

    def counting_ask(study):
        known.append(study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE]))
        return ask(study)

    monkeypatch.setattr(optuna.Study, "ask", counting_ask)
    search = {"trials": 600, "layers": 1, "width": {"min": 1, "max": 400}, "lookahead": [0, 1], "pruner": "none"}
    play(search | {"sampler": "random"}, lambda spec: spec.trial, limit=590)
    play(search, lambda spec: spec.trial)
    assert len(known) == 10
    assert all(len(trials) <= 128 and {1, 2, 590} <= {trial.value for trial in trials} for trials in known)


@pytest.mark.parametrize("cost", ["params", "flops"])
@pytest.mark.parametrize("pruner", ["forecast", "halving"])
def test_a_search_for_score_and_cost_keeps_the_cheap_architectures(play, cost, pruner):
    def error(spec):
        return 1 / spec.config.architecture.width + spec.config.architecture.lookahead

    search = {"trials": 99, "layers": 1, "width": [2, 4, 8, 16, 32], "lookahead": [0, 1, 2, 3]}
    rows = play(search | {"cost": cost, "pruner": pruner}, error)
    assert {row["status"] for row in rows if row["lookahead"] == 0} == {"complete"}
    assert any(row["status"] == "pruned" for row in rows)
    assert {(row["width"], row["lookahead"]) for row in of("finalist", rows)} == {(2, 0), (8, 0), (32, 0)}
    assert {row["width"] for row in of("finalist", play(search | {"pruner": "none"}, error, folder="b"))} == {8, 16, 32}


def test_minutes_end_a_search_and_more_minutes_extend_it(play, monkeypatch):
    now = [1e9]
    monkeypatch.setattr(time, "time", lambda: now[0])

    def error(spec):
        now[0] += 1
        return distance_from_target(spec)

    search = {"minutes": 1, "pruner": "none", "sampler": "random", "lookahead": {"min": 0, "max": 9}}
    play(search, error, limit=5)
    now[0] += 3600  # a pause does not count
    rows = play(search, error)
    assert Counter(row["origin"] for row in rows) == {"search": 60 // 5, "finalist": 6}
    assert play(search, error) == rows
    assert len(of("search", play(search | {"minutes": 1.5, "trials": 14}, error))) == 14
    assert len(of("search", play(search | {"minutes": 1.5}, error))) == 90 // 5


def test_trials_that_run_side_by_side_share_their_time():
    assert SearchBudget(99, 1, [(0, 20), (0, 20), (1, 19), (20, 10)]).trials_left == 4

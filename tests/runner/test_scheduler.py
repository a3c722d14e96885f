"""The search and its scheduler, fed with made-up scores instead of training."""

import itertools
import time
from collections import Counter
from datetime import UTC, datetime

import optuna
import pytest

from dlstm import Architecture, SpecError
from dlstm.runner.api import plan_sweep
from dlstm.runner.budget import Budget
from dlstm.runner.rows import trial_row
from dlstm.runner.scheduler import TrialScheduler
from dlstm.spec.records import Epoch, TrialResult, TrialSpec
from dlstm.spec.search import PRUNERS, SAMPLERS
from helpers import TINY_SINE


def play(search, error, rows=(), limit=None, parallel=1, **rest):
    """Run an scheduler to its end, or for `limit` trials. `error(job)` is the score of every epoch, which takes 1 s."""
    plan = plan_sweep({"task": TINY_SINE, "seeds": 2, "train": {"epochs": 5}, "search": search, **rest})
    rows, running, numbers = list(rows), [], itertools.count(len(rows))
    curves = {row["trial"]: dict.fromkeys(range(1, row["epochs"] + 1), row["valid_score"]) for row in rows}
    scheduler = TrialScheduler(plan.variants[0], plan.sweep.seeds, rows, curves)
    while sum(scheduler.remaining().values()) and len(rows) != limit:
        while len(running) < parallel and (entry := scheduler.next_entry(parallel)):
            running.append(TrialSpec(next(numbers), "sine", *entry))
        if not running:
            continue
        job, outcome, started = running.pop(0), TrialResult("complete"), datetime.fromtimestamp(time.time(), UTC)
        for number in range(1, 6):
            outcome.best = Epoch(number, 0.0, 0.0, error(job), 1.0)
            outcome.epochs.append(outcome.best)
            if number < 5 and scheduler.should_prune(job, outcome.best):
                outcome.status = "pruned"
                break
        outcome.seconds = time.time() - started.timestamp()
        rows.append(trial_row(scheduler.variant, job, outcome, started, scheduler.finish(job, outcome)))
    return rows


def of(origin, rows):
    return [row for row in rows if row["origin"] == origin]


def distance_from_target(job):
    architecture = job.config.architecture
    return abs(architecture.lookahead - 7) + 3 * abs(architecture.layers - 3) + architecture.width / 1000


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_small_space_is_used_up_exactly_once(parallel):
    space = {"family": ["custom", "skip", "stacked"], "layers": [2, 3], "delay": [0, 1], "width": 4}
    searched = of("search", play({"trials": 500, **space}, lambda job: 1.0, parallel=parallel))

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
def test_the_search_homes_in_and_prunes(sampler, by):
    search = {"trials": 60, "family": "constrained", "layers": [2, 3, 4, 5], "width": {"min": 4, "max": 40}}
    rows = of("search", play(search | {"sampler": sampler, "lookahead": {"min": 0, "max": 40}}, distance_from_target))
    assert sorted(row["valid_score"] for row in rows[by : by + 20])[10] < 16 / 3  # at random, the median is 16
    assert Counter(row["status"] for row in rows)["pruned"] > 5


def test_tpe_with_the_median_pruner_improves_on_its_first_trials():
    search = {"trials": 60, "family": "constrained", "layers": [2, 3, 4, 5], "width": {"min": 4, "max": 40}}
    search |= {"sampler": "tpe", "pruner": "median", "lookahead": {"min": 0, "max": 40}}
    rows = of("search", play(search, distance_from_target))
    early, late = (sorted(row["valid_score"] for row in part) for part in (rows[:10], rows[-20:]))
    assert late[10] < early[5] / 3
    assert Counter(row["status"] for row in rows)["pruned"] > 5


def test_the_pruner_can_be_turned_off():
    rows = play({"trials": 20, "lookahead": {"min": 0, "max": 9}, "pruner": "none"}, distance_from_target)
    assert {row["status"] for row in rows} == {"complete"}


def test_finalists_are_the_best_architectures_on_fresh_seeds():
    search = {"trials": 25, "finalists": 2, "lookahead": {"min": 0, "max": 9}, "learning_rate": [0.1, 0.2]}
    rows = play(search, lambda job: distance_from_target(job) + job.trial / 1e6)
    complete = sorted((r for r in of("search", rows) if r["status"] == "complete"), key=lambda r: r["valid_score"])
    best = list(dict.fromkeys(row["architecture"] for row in complete))[:2]
    assert {row["seed"] for row in of("search", rows)} == {0}
    assert sorted((r["architecture"], r["seed"]) for r in of("finalist", rows)) == sorted(
        itertools.product(best, [1, 2])
    )


def test_a_finalist_that_is_listed_is_not_trained_again():
    rows = play({"trials": 5, "family": "skip"}, lambda job: 1.0, architectures=["skip"])
    assert Counter(row["origin"] for row in rows) == {"search": 1, "listed": 2}


def test_each_listed_architecture_picks_its_own_learning_rate():
    def error(job):
        return job.config.train.learning_rate * (1 if job.config.architecture.family == "stacked" else -1)

    search = {"trials": 2, "learning_rate": {"min": 1e-4, "max": 1e-1}}
    rows = play(search, error, parallel=3, architectures=["stacked", "bidirectional"])
    tried = sorted({row["learning_rate"] for row in of("tuning", rows)})
    assert tried == pytest.approx([10**-3.5, 10**-2.5, 10**-1.5], rel=0.1)
    chosen = {(row["family"], row["learning_rate"]) for row in of("listed", rows)}
    assert chosen == {("stacked", tried[0]), ("bidirectional", tried[-1])}


def test_lists_in_params_and_train_are_searched_too():
    rows = play({"trials": 9, "family": "skip"}, lambda job: 1.0, params=[500, 5000], train={"batch_size": [8, 16]})
    assert len({(row["width"], row["batch_size"]) for row in of("search", rows)}) == len(of("search", rows)) == 4


@pytest.mark.parametrize("stop", [2, 9, 18, 21])
def test_resuming_anywhere_ends_with_the_same_counts_and_no_repeats(stop):
    search = {"trials": 14, "layers": [2, 3], "lookahead": [0, 1], "learning_rate": {"min": 0.01, "max": 0.02}}
    before = play(search, distance_from_target, limit=stop, architectures=["stacked"])
    rows = play(search, distance_from_target, before, architectures=["stacked"])
    assert Counter(row["origin"] for row in rows) == {"tuning": 3, "search": 14, "listed": 2, "finalist": 6}
    assert len({(row["config"], row["seed"]) for row in rows}) == len(rows)


def test_a_search_repeats_with_one_worker():
    search = {"trials": 15, "lookahead": {"min": 0, "max": 9}}
    first, second, other = (
        [row["config"] for row in play(search | {"seed": seed}, distance_from_target)] for seed in (0, 0, 1)
    )
    assert first == second != other


def test_all_trials_are_counted_beforehand_and_trained_in_full():
    search = {"trials": "ALL", "pruner": "median", "family": ["custom", "skip"], "layers": 2, "delay": [0, 1, 2]}
    rest = {"params": [500, 5000]}
    rows = of("search", play(search, distance_from_target, **rest))
    assert (len({row["config"] for row in rows}), {row["status"] for row in rows}) == (3 * 2 * 2, {"complete"})
    assert plan_sweep({"task": TINY_SINE, "search": search, **rest}).variants[0].trial_counts(1)["search"] == len(rows)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("pruner", PRUNERS)
def test_any_sampler_and_pruner_resume_any_other(sampler, pruner):
    search = {"trials": 16, "layers": 1, "width": 4, "lookahead": {"min": 0, "max": 15}}
    before = play(search | {"pruner": "none"}, distance_from_target, limit=6)
    rows = of("search", play(search | {"sampler": sampler, "pruner": pruner}, distance_from_target, before))
    assert sorted(row["lookahead"] for row in rows) == list(range(16))
    assert min(rows, key=lambda row: row["valid_score"])["status"] == "complete"
    assert any(row["status"] == "pruned" for row in rows) == (pruner != "none")


def test_pruned_trials_fill_up_the_finalists():
    rows = play({"trials": 6, "pruner": "halving", "lookahead": {"min": 0, "max": 9}}, lambda job: job.trial)
    searched = of("search", rows)
    assert [row["status"] for row in searched] == ["complete"] + ["pruned"] * 5
    assert {row["config"] for row in of("finalist", rows)} == {row["config"] for row in searched[:3]}


@pytest.mark.parametrize(("trials", "ends"), [(49, [5, 5, 5, 5, 5]), (50, [1, 1, 1, 3, 5])])
def test_only_a_large_search_stops_its_first_trials_however_good(trials, ends):
    rows = play(
        {"trials": trials, "pruner": "halving", "lookahead": {"min": 0, "max": 9}},
        lambda job: -job.trial,
        limit=5,
        train={"epochs": 11},
    )
    assert [row["epochs"] for row in rows] == ends


def test_the_history_is_bounded_and_keeps_the_best(monkeypatch):
    known, ask = [], optuna.Study.ask

    def counting_ask(study):
        known.append(study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE]))
        return ask(study)

    monkeypatch.setattr(optuna.Study, "ask", counting_ask)
    search = {"trials": 600, "layers": 1, "width": {"min": 1, "max": 400}, "lookahead": [0, 1], "pruner": "none"}
    before = play(search | {"sampler": "random"}, lambda job: job.trial, limit=590)
    play(search, lambda job: job.trial, before)
    assert len(known) == 10
    assert all(len(trials) <= 128 and {0, 1, 589} <= {trial.value for trial in trials} for trials in known)


@pytest.mark.parametrize("cost", ["params", "flops"])
@pytest.mark.parametrize("pruner", ["forecast", "halving"])
def test_a_search_for_score_and_cost_keeps_the_cheap_architectures(cost, pruner):
    def error(job):
        return 1 / job.config.architecture.width + job.config.architecture.lookahead

    search = {"trials": 99, "layers": 1, "width": [2, 4, 8, 16, 32], "lookahead": [0, 1, 2, 3]}
    rows = play(search | {"cost": cost, "pruner": pruner}, error)
    assert {row["status"] for row in rows if row["lookahead"] == 0} == {"complete"}
    assert any(row["status"] == "pruned" for row in rows)
    assert {(row["width"], row["lookahead"]) for row in of("finalist", rows)} == {(2, 0), (8, 0), (32, 0)}
    assert {row["width"] for row in of("finalist", play(search | {"pruner": "none"}, error))} == {8, 16, 32}


def test_minutes_end_a_search_and_more_minutes_extend_it(monkeypatch):
    now = [1e9]
    monkeypatch.setattr(time, "time", lambda: now[0])

    def error(job):
        now[0] += 1
        return distance_from_target(job)

    search = {"minutes": 1, "pruner": "none", "sampler": "random", "lookahead": {"min": 0, "max": 9}}
    rows = play(search, error, limit=5)
    now[0] += 3600  # a pause does not count
    rows = play(search, error, rows)
    assert Counter(row["origin"] for row in rows) == {"search": 60 // 5, "finalist": 6}
    assert play(search, error, rows) == rows
    assert len(of("search", play(search | {"minutes": 1.5}, error, rows))) == 90 // 5
    assert len(of("search", play(search | {"minutes": 1.5, "trials": 14}, error, rows))) == 14


def test_trials_that_run_side_by_side_share_their_time():
    assert Budget(99, 1, [(0, 20), (0, 20), (1, 19), (20, 10)]).left == 4

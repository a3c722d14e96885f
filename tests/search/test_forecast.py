"""The forecast against a textbook Gaussian process, and the default search on planted learning curves."""

import math
import random
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy import stats

from dlstm.search import forecast, posterior
from dlstm.search.findings import Finding
from dlstm.search.replay.repeats import BASELINE, Recording, Table, compare, replayed_trials
from dlstm.search.space import point_text
from dlstm.search.study import Study
from dlstm.search.traits import Describer, likeness
from dlstm.spec.search import SearchOptions, Strategy
from helpers import TINY_SINE, variant_of

WIDE = {
    "family": ["custom", "stacked", "bidirectional"],
    "layers": [1, 2, 4],
    "delay": {"min": 0, "max": 9},
    "inputs": ["first", "all"],
    "width": [4, 8, 9],
    "learning_rate": {"min": 1e-3, "max": 1e-1},
}


def space_of(search):
    return variant_of(TINY_SINE, search={"trials": 99} | search, train={"epochs": 20}).space


def some_drafts(space, rng, count):
    drafts = (space.draft(lambda dimension: rng.choice(dimension.values)) for _ in range(20 * count))
    return list(dict.fromkeys(filter(None, drafts)))[:count]


@pytest.mark.parametrize("seed", range(5))
def test_likeness_is_a_covariance(seed):
    space = space_of(WIDE)
    traits = list(map(Describer(space), some_drafts(space, random.Random(seed), 60)))
    for matrix in likeness(traits, traits):
        assert np.allclose(matrix, matrix.T)
        assert np.allclose(matrix.diagonal(), matrix.max())
        assert np.linalg.eigvalsh(matrix).min() > -1e-9


@pytest.mark.parametrize("seed", range(5))
def test_a_chance_is_that_of_the_textbook_posterior(seed):
    space, rng, seen = space_of(WIDE), random.Random(seed), []
    drafts, model = some_drafts(space, rng, 9), forecast.Forecast(space)
    for trial, draft in enumerate(drafts):
        curve = dict(enumerate(sorted((rng.random() for _ in range(rng.choice([1, 3, 12]))), reverse=True), 1))
        if trial == 2:  # it goes on from a checkpoint, so its first epochs are unseen
            curve = {3: 0.6, 4: 0.5}
        model.learn(Finding(space.config(draft), point_text(draft.point), "pruned", 0, max(curve), 0), curve)
        seen += [(trial, epoch, curve[epoch]) for epoch in (1, 2, 4, 10) if epoch in curve]
    level, climb = likeness(*[list(map(Describer(space), drafts))] * 2)

    def covariance(one, other):
        (a, when_a, *_), (b, when_b, *_) = one, other
        walked = math.log(min(when_a, when_b), 20) * (climb[a, b] + posterior._OWN_CLIMB * (a == b))
        means = posterior._MEAN + posterior._STAGE_MEAN * (when_a == when_b)
        return level[a, b] + posterior._OWN_LEVEL * (a == b) + walked + means

    _, epochs, values = np.array(seen).T
    y = stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
    y -= [y[epochs == epoch].mean() for epoch in epochs]
    joint = np.array([[covariance(a, b) for a in [(0, 20), (1, 20), *seen]] for b in [(0, 20), (1, 20), *seen]])
    inverse, lead = np.linalg.inv(joint[2:, 2:] + posterior._NOISE * np.eye(len(y))), np.array([-1, 1])
    scale = y @ inverse @ y / (len(y) - len(set(epochs)))
    mean = lead @ joint[:2, 2:] @ inverse @ y
    variance = scale * lead @ (joint[:2, :2] - joint[:2, 2:] @ inverse @ joint[2:, :2]) @ lead
    got = model.chance(space.config(drafts[0]), [space.config(drafts[1])])
    assert got == pytest.approx(stats.norm.cdf(mean / math.sqrt(variance)))


def slow_starters(scaled=lambda error: error):
    """The best wait for one step, but trail all that do not wait until the fifth epoch."""
    space, rng, recordings = space_of({"layers": 3, "width": 4, "lookahead": [0, 1, 2, 3]}), random.Random(0), {}
    for draft in space.everything():
        ahead, pattern = draft.architecture.lookahead, draft.architecture.pattern
        floor = 1 + 0.3 * (ahead == 0) + 0.2 * ahead + 0.02 * pattern.count("g") + 0.03 * rng.random()
        curve = [scaled(floor + (3 + 1.5 * ahead) / epoch**1.7) for epoch in range(1, 21)]
        recordings[space.config(draft)] = Recording("complete", curve, 1)
    return Table("planted", "mse", False, space, recordings)


def test_the_default_search_finds_slow_starters_that_halving_misses():
    table, halving = slow_starters(), Strategy("tpe", "halving")
    repeats = compare(table, [Strategy()], 10, percent=2, workers=1).repeats
    assert all(each.found for each in repeats[Strategy()])
    assert sum(each.steps for each in repeats[Strategy()]) < sum(each.steps for each in repeats[BASELINE]) / 3
    late = list(islice(replayed_trials(table, halving, 0), 60))[20:]
    assert {each.config.architecture.lookahead for each in late if each.status == "complete"} == {0}


def test_the_scale_of_a_score_changes_nothing():
    plain, stretched = (
        [(each.config, len(each.curve)) for each in islice(replayed_trials(table, Strategy(), 0), 25)]
        for table in (slow_starters(), slow_starters(lambda error: 1e-6 * math.exp(error)))
    )
    assert plain == stretched


@pytest.mark.parametrize("seed", range(3))
def test_slow_starters_survive_when_many_trials_run_side_by_side(seed):
    table, running, started = slow_starters(), {}, 0
    search = replace(table.space.search, options=SearchOptions(60, seed=seed))
    study = Study(replace(table.space, search=search), maximize=False)
    while started < 60 or running:
        while started < 60 and len(running) < 15:
            running[study.propose()], started = {}, started + 1
        for config, scores in list(running.items()):
            epoch = len(scores) + 1
            scores[epoch] = table.recordings[config].curve[epoch - 1]
            if epoch == 20 or study.should_prune(config, epoch, scores[epoch]):
                study.finish(config, "complete" if epoch == 20 else "pruned", running.pop(config))
    assert {config.architecture.lookahead for config in study.finalists()} == {1}


@pytest.mark.parametrize("seed", range(25))
def test_any_space_and_any_endings_give_new_trials_and_finite_forecasts(seed):
    rng = random.Random(seed)
    axes = {
        "family": rng.sample(["custom", "skip", "unconstrained", "stacked", "bidirectional"], rng.randint(1, 3)),
        "layers": rng.sample([1, 2, 3, 6], rng.randint(1, 3)),
        rng.choice(["delay", "lookahead"]): rng.choice([5, [0, 5], {"min": 0, "max": 600}]),
        rng.choice(["width", "params"]): rng.choice([30, [30, 90]]),
    }
    train = {"epochs": rng.choice([1, 2, [3, 40]]), "schedule": rng.choice(["cosine", ["cosine", "constant"]])}
    search = axes | {"trials": 60} | rng.choice([{}, {}, {"cost": "flops"}])
    study, tried = Study(variant_of(TINY_SINE, search=search, train=train).space, maximize=seed % 2), []
    with np.errstate(all="raise", under="ignore"):
        while len(tried) < 30 and (config := study.propose()):
            tried.append(config)
            status, scores = rng.choice(["complete", "complete", "diverged", "failed"]), {}
            for epoch in range(1, (last := rng.randint(1, config.train.epochs)) + 1):
                scores[epoch] = rng.choice([0.5, rng.random() ** 40]) if seed % 3 else 0.5
                if epoch < last and study.should_prune(config, epoch, scores[epoch]):
                    status = "pruned"
                    break
            study.finish(config, status, scores)
    assert len(set(tried)) == len(tried) > 0
    assert set(study.finalists()) <= set(tried)

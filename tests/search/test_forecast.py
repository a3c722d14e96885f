"""The forecast against a textbook Gaussian process, and the default search on planted learning curves."""

import math
import random
from collections import defaultdict
from itertools import islice

import numpy as np
import pytest
from scipy import stats

from dlstm.runner.api import plan_sweep
from dlstm.runner.replay import BASELINE, compare_strategies
from dlstm.search.features import FeatureEncoder, covariances
from dlstm.search.forecast import Forecast
from dlstm.search.observations import Observation
from dlstm.search.replay import RecordedSweep, Recording, replay_study, replay_trials
from dlstm.search.space import point_text
from dlstm.search.study import Study
from dlstm.spec.records import Decision, Epoch, TrialResult
from dlstm.spec.search import Strategy
from helpers import TINY_SINE, variant_of
from in_process import InProcessPool, drive
from search.made_up import space_of

SLOW_STARTERS = {"layers": 3, "width": 4, "lookahead": [0, 1, 2, 3]}
WIDE = {
    "family": ["custom", "stacked", "bidirectional"],
    "layers": [1, 2, 4],
    "delay": {"min": 0, "max": 9},
    "inputs": ["first", "all"],
    "width": [4, 8, 9],
    "learning_rate": {"min": 1e-3, "max": 1e-1},
}


def some_candidates(space, rng, count):
    candidates = (space.candidate(lambda dimension: rng.choice(dimension.values)) for _ in range(20 * count))
    return list(dict.fromkeys(filter(None, candidates)))[:count]


@pytest.mark.parametrize("seed", range(5))
def test_both_kernels_are_covariances(seed):
    space = space_of(WIDE)
    features = list(map(FeatureEncoder(space).encode, some_candidates(space, random.Random(seed), 60)))
    for matrix in covariances(features, features):
        assert np.allclose(matrix, matrix.T)
        assert np.allclose(matrix.diagonal(), matrix.max())
        assert np.linalg.eigvalsh(matrix).min() > -1e-9


@pytest.mark.parametrize("seed", range(5))
def test_the_probability_of_improvement_is_that_of_the_textbook_posterior(seed):
    space, rng, seen = space_of(WIDE), random.Random(seed), []
    candidates, model = some_candidates(space, rng, 9), Forecast(space)
    for trial, candidate in enumerate(candidates):
        curve = dict(enumerate(sorted((rng.random() for _ in range(rng.choice([1, 3, 12]))), reverse=True), 1))
        if trial == 2:  # it goes on from a checkpoint, so its first epochs are unseen
            curve = {3: 0.6, 4: 0.5}
        model.observe(
            Observation(space.config(candidate), point_text(candidate.point), "pruned", 0, max(curve), 0), curve
        )
        seen += [(trial, epoch, curve[epoch]) for epoch in (1, 2, 4, 10) if epoch in curve]
    level, drift = covariances(*[list(map(FeatureEncoder(space).encode, candidates))] * 2)

    def covariance(one, other):
        (a, when_a, *_), (b, when_b, *_) = one, other
        walked = math.log(min(when_a, when_b), 20) * (drift[a, b] + 0.015 * (a == b))
        means = 50 + 5 * (when_a == when_b)
        return level[a, b] + 0.015 * (a == b) + walked + means

    _, epochs, values = np.array(seen).T
    y = stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
    y -= [y[epochs == epoch].mean() for epoch in epochs]
    joint = np.array([[covariance(a, b) for a in [(0, 20), (1, 20), *seen]] for b in [(0, 20), (1, 20), *seen]])
    inverse, lead = np.linalg.inv(joint[2:, 2:] + 0.06 * np.eye(len(y))), np.array([-1, 1])
    scale = y @ inverse @ y / (len(y) - len(set(epochs)))
    mean = lead @ joint[:2, 2:] @ inverse @ y
    variance = scale * lead @ (joint[:2, :2] - joint[:2, 2:] @ inverse @ joint[2:, :2]) @ lead
    got = model.probability_of_improvement(space.config(candidates[0]), [space.config(candidates[1])])
    assert got == pytest.approx(stats.norm.cdf(mean / math.sqrt(variance)))


def slow_starters(scaled=lambda error: error):
    """The best wait for one step, but trail all that do not wait until the fifth epoch."""
    space, rng, recordings = space_of(SLOW_STARTERS), random.Random(0), {}
    for candidate in space.all_candidates():
        ahead, pattern = candidate.architecture.lookahead, candidate.architecture.pattern
        floor = 1 + 0.3 * (ahead == 0) + 0.2 * ahead + 0.02 * pattern.count("g") + 0.03 * rng.random()
        curve = [scaled(floor + (3 + 1.5 * ahead) / epoch**1.7) for epoch in range(1, 21)]
        recordings[space.config(candidate)] = Recording("complete", curve, 1)
    return RecordedSweep("planted", "mse", False, space, recordings)


def test_the_default_search_finds_slow_starters_that_halving_misses():
    table, halving = slow_starters(), Strategy("tpe", "halving")
    repeats = compare_strategies(table, [Strategy()], 10, percent=2, workers=1).searches
    assert all(each.found for each in repeats[Strategy()])
    assert sum(each.steps for each in repeats[Strategy()]) < sum(each.steps for each in repeats[BASELINE]) / 3
    late = list(islice(replay_trials(table, halving, 0), 60))[20:]
    assert {each.config.architecture.lookahead for each in late if each.status == "complete"} == {0}


def test_the_scale_of_a_score_changes_nothing():
    plain, stretched = (
        [(each.config, len(each.scores)) for each in islice(replay_trials(table, Strategy(), 0), 25)]
        for table in (slow_starters(), slow_starters(lambda error: 1e-6 * math.exp(error)))
    )
    assert plain == stretched


class SideBySidePool(InProcessPool):
    """Advances all its trials by one epoch at a time, as a GPU does. `scores` are by architecture."""

    def __init__(self, scores, workers):
        super().__init__(workers)
        self.scores = scores
        self.epochs = defaultdict(list)

    def updates(self):
        for spec in list(self.trials):
            scores = self.scores[spec.config.architecture]
            epochs = self.epochs[spec.trial]
            epochs.append(Epoch(len(epochs) + 1, 0.0, 0.0, scores[len(epochs)], 1.0))
            status = "complete"
            if len(epochs) < len(scores):
                yield spec, epochs[-1]
                if self.take_instructions().decisions[spec.trial] is not Decision.PRUNE:
                    continue
                status = "pruned"
            self.trials.remove(spec)
            yield spec, TrialResult(status, epochs=epochs, best=epochs[-1])


@pytest.mark.parametrize("seed", range(3))
def test_slow_starters_survive_when_many_trials_run_side_by_side(seed, tmp_path):
    scores = {config.architecture: each.scores for config, each in slow_starters().recordings.items()}
    search = SLOW_STARTERS | {"trials": 60, "seed": seed}
    plan = plan_sweep({"task": TINY_SINE, "seeds": 1, "train": {"epochs": 20}, "search": search})
    trials = drive(plan, tmp_path, SideBySidePool(scores, workers=15)).trials
    assert trials.filter(origin="finalist")["lookahead"].to_list() == [1, 1, 1]


class RandomEndings(dict):
    """Recordings that are made up when they are looked up: of any length and status, and with many ties."""

    def __init__(self, rng, all_tie):
        self.rng = rng
        self.all_tie = all_tie

    def __missing__(self, config):
        epochs = self.rng.randint(1, config.train.epochs)
        scores = [0.5 if self.all_tie else self.rng.choice([0.5, self.rng.random() ** 40]) for _ in range(epochs)]
        return Recording(self.rng.choice(["complete", "complete", "diverged", "failed"]), scores, 1)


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
    study = Study(variant_of(TINY_SINE, search=search, train=train).space, maximize=seed % 2)
    with np.errstate(all="raise", under="ignore"):
        tried = [trial.config for trial in islice(replay_study(study, RandomEndings(rng, seed % 3 == 0)), 30)]
    assert len(set(tried)) == len(tried) > 0
    assert set(study.finalists()) <= set(tried)

"""Spaces and learning curves for the search's tests, which need no task and no training."""

import random
from itertools import islice

from dlstm.search.replay import Recording, replay_study
from dlstm.search.space import Space, point_text
from dlstm.search.study import Study
from dlstm.spec.search import Search
from dlstm.spec.train import TrainOptions


def space_of(search, epochs=20, **train):
    return Space(Search.parse({"trials": 99} | search), [500], [TrainOptions(epochs=epochs, **train)], (3, 2))


def record(space, recording):
    """`recording(config)` for every configuration, in the space's order."""
    return {config: recording(config) for config in map(space.config, space.all_candidates())}


def noisy_recording(config):
    """Wide networks with a lookahead of 3 end best, and longer lookaheads start more slowly. A few trials break."""
    architecture = config.architecture
    rng = random.Random(f"{architecture.name} {config.train.learning_rate}")
    floor = 0.2 * abs(architecture.lookahead - 3) + 1 / architecture.width + 0.3 * rng.random()
    [status] = rng.choices(["complete", "diverged", "failed"], [18, 1, 1])
    epochs = config.train.epochs if status == "complete" else 2
    start = 2 + 0.3 * architecture.lookahead
    return Recording(status, [floor + start / epoch + 0.05 * rng.random() for epoch in range(1, epochs + 1)], 1)


def run_search(space, recordings, trials=None, earlier=(), maximize=False):
    """The next `trials` of a search, or all, after those of an `earlier` run."""
    study = Study(space, maximize, len(earlier))
    points = {space.config(candidate): point_text(candidate.point) for candidate in space.all_candidates()}
    for config, status, scores in earlier:
        study.learn(config, points[config], status, dict(enumerate(scores, 1)))
    return list(islice(replay_study(study, recordings), trials))

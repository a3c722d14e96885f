"""For a given seed, each sampler and pruner runs the trials that it ran in release 0.3.0.

In `sequences.json`, `17:4` is the space's configuration number 17, trained for 4 epochs. A change to the search, or to
Optuna's TPE, that alters these alters users' results, and so belongs in the changelog.
"""

import json
from pathlib import Path

import pytest

from search.made_up import noisy_recording, record, run_search, space_of

DIMENSIONS = {"layers": [1, 2], "width": [4, 8, 16], "lookahead": {"min": 0, "max": 5}, "learning_rate": [0.01, 0.1]}
STORED = json.loads(Path(__file__).with_name("sequences.json").read_text())


def sequence(name):
    """Twenty trials, and ten more after a resume. `name` is the sampler, the pruner and any cost."""
    options = dict(zip(["sampler", "pruner", "cost"], name.split(), strict=False))
    space = space_of(DIMENSIONS | options | {"seed": 7})
    recordings = record(space, noisy_recording)
    trials = run_search(space, recordings, 20)
    trials += run_search(space, recordings, 10, earlier=trials)
    return " ".join(f"{list(recordings).index(trial.config)}:{len(trial.scores)}" for trial in trials)


@pytest.mark.parametrize("name", STORED)
def test_a_seed_gives_the_stored_trials(name):
    assert sequence(name) == STORED[name]

"""The space of a search, however large, and the order of its trials."""

import itertools
import random

import pytest

from dlstm import SpecError
from dlstm.search.observations import Observation, best_first
from dlstm.search.study import Study
from dlstm.spec import search
from dlstm.spec.pattern import fill
from search.made_up import space_of


def patterns(count):
    """Different ones, of four layers."""
    every = (iter(blocks) for blocks in itertools.product(".xg", repeat=9))
    return [fill(4, lambda *_, blocks=blocks: next(blocks)) for blocks in itertools.islice(every, count)]


def nested_repeats():
    """As YAML's aliases make them: small in memory, but with 10^30 numbers."""
    nest = [1]
    for _ in range(30):
        nest = [nest] * 10
    return nest


@pytest.mark.parametrize("seed", range(20))
def test_nothing_comes_before_what_beats_it_on_score_and_cost(seed):
    rng = random.Random(seed)
    observations = [Observation(None, str(n), "complete", rng.randrange(6), 1, rng.randrange(6)) for n in range(15)]
    ordered = list(best_first(observations))
    assert sorted(ordered) == sorted(observations)
    for first, later in itertools.combinations([(each.value, each.cost) for each in ordered], 2):
        assert first == later or not (later[0] <= first[0] and later[1] <= first[1])


@pytest.mark.parametrize("layers", [[1, 8], [1, 8, 9]])
def test_a_depth_that_the_delay_rules_out_is_skipped_whole(layers):
    """Eight layers have 3^49 patterns, and none is possible without a delay."""
    study = Study(space_of({"family": ["custom", "stacked"], "layers": layers, "delay": 0, "width": 4}), maximize=False)
    tried = sorted((config.architecture.family, config.architecture.layers) for config in iter(study.propose, None))
    assert tried == [*(("stacked", each) for each in layers), ("unconstrained", 1)]


def test_a_depth_that_only_some_patterns_allow_is_kept():
    space = space_of({"layers": 3, "delay": 1, "blocks": ["empty", "filled"], "inputs": "first"})
    found = [candidate.architecture.pattern for candidate in space.all_candidates()]
    assert len(found) == 2**3
    assert all(pattern.endswith("/xxx") for pattern in found)


@pytest.mark.parametrize(
    ("mistake", "message", "mended"),
    [
        ({"width": range(1, 10**30)}, "width: lists more than 10,000 values", {"width": {"min": 1, "max": 500}}),
        ({"delay": [2] * 10_001}, "delay: lists more than 10,000 values", {"delay": [2]}),
        ({"trials": nested_repeats()}, "trials = .* or all", {"trials": "all"}),
        ({"width": nested_repeats()}, "width = .* whole number", {"width": 4}),
        (
            {"pattern": patterns(2501), "inputs": ["first", "all"], "outputs": ["last", "all"]},
            "pattern: makes 10,004 shapes",
            {"layers": 4, "inputs": ["first", "all"], "outputs": ["last", "all"]},
        ),
        ({"trials": "all", "layers": 64}, "has countless configurations, and", {"trials": 5, "layers": 64}),
        (
            {"learning_rate": {"min": 1e-300, "max": 1e30}},
            "learning_rate.min = .* or set log: false",
            {"learning_rate": {"min": 1e-300, "max": 1e30, "log": False}},
        ),
    ],
    ids=["range", "list", "nested option", "nested dimension", "patterns", "exhaustive", "log"],
)
def test_what_is_too_large_is_refused_unexpanded_and_the_advice_works(mistake, message, mended):
    with pytest.raises(SpecError, match=message):
        _ = space_of(mistake).most_trials
    assert space_of(mended).most_trials > 0


def test_a_repeated_value_is_checked_once(monkeypatch):
    checked = []
    monkeypatch.setitem(search._DIMENSION_RULES, "pattern", lambda _, value: checked.append(value) or value)
    assert space_of({"pattern": ["x./xx"] * 10_000}).point_count == 1
    assert checked == ["x./xx"]

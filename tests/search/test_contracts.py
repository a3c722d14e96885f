"""What every sampler and every pruner must do. Naming one in `spec/search.py` puts it under these tests.

Two more are added here in just that way, from `examples.py`.
"""

import subprocess
import sys

import pytest

from dlstm import SpecError
from dlstm.search.pruners.base import Pruner
from dlstm.search.replay import Recording
from dlstm.search.samplers.base import Sampler
from dlstm.search.study import Study
from dlstm.spec.search import PRUNERS, SAMPLERS, Algorithm, Strategy, strategy_rule
from search.made_up import noisy_recording, record, run_search, space_of

NEW_SAMPLERS = {"climbing": Algorithm("search.examples:ClimbingSampler", supports_cost=False)}
NEW_PRUNERS = {"record": Algorithm("search.examples:RecordPruner", supports_cost=False)}
ALL_SAMPLERS = SAMPLERS | NEW_SAMPLERS
ALL_PRUNERS = PRUNERS | NEW_PRUNERS
STRATEGIES = [{"sampler": name, "pruner": "none"} for name in ALL_SAMPLERS]
STRATEGIES += [{"sampler": "random", "pruner": name} for name in ALL_PRUNERS if name != "none"]
SMALL = {"layers": [1, 2], "blocks": ["empty", "gated"], "width": [4, 8], "delay": [0, 1, 2, 3]}  # some are impossible

each_strategy = pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda each: str(Strategy(**each)))


@pytest.fixture(autouse=True)
def _with_examples(monkeypatch):
    for table, additions in (SAMPLERS, NEW_SAMPLERS), (PRUNERS, NEW_PRUNERS):
        for name, algorithm in additions.items():
            monkeypatch.setitem(table, name, algorithm)


def steady(error):
    """A recording whose score is `error(architecture)` in every epoch."""
    return lambda config: Recording("complete", [error(config.architecture)] * config.train.epochs, 1)


def test_a_new_sampler_and_pruner_need_only_their_names():
    space = space_of({"sampler": "Climbing", "pruner": "record", "layers": 1, "lookahead": {"min": 0, "max": 99}})
    trials = run_search(space, record(space, steady(lambda architecture: abs(architecture.lookahead - 30) + 1)), 30)
    least = 100
    for trial in trials:
        assert (trial.status == "pruned") == (trial.scores[0] > least)
        least = min(least, trial.scores[0])
    assert least == 1
    assert sum(trial.scores[0] <= 11 for trial in trials) >= 18  # of the 21 so near the best; at random, 6 would be
    assert strategy_rule("--search", "climbing+record") == ("climbing", "record")
    with pytest.raises(SpecError, match="Did you mean 'climbing'"):
        space_of({"sampler": "climing"})


@pytest.mark.parametrize(("table", "base"), [(ALL_SAMPLERS, Sampler), (ALL_PRUNERS, Pruner)])
def test_each_name_leads_to_a_class_of_its_kind(table, base):
    assert all(issubclass(algorithm.load(), base) for algorithm in table.values())


@pytest.mark.slow
def test_names_are_checked_without_the_slow_imports():
    script = """
import sys
from dlstm.search.space import Search
Search.parse({"trials": 1, "sampler": "tpe", "pruner": "halving", "cost": "flops"})
print({"optuna", "scipy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@each_strategy
def test_every_configuration_is_tried_once_also_across_a_resume(strategy):
    space = space_of(SMALL | strategy)
    recordings = record(space, noisy_recording)
    trials = run_search(space, recordings, 9)
    trials += run_search(space, recordings, earlier=trials)
    assert len(trials) == len(recordings) == 2 * (4 + 2 * 3)
    assert {trial.config for trial in trials} == set(recordings)


@each_strategy
def test_the_seed_alone_decides(strategy):
    recordings = record(space_of(SMALL), noisy_recording)
    first, again, other = (run_search(space_of(SMALL | strategy | {"seed": seed}), recordings) for seed in (1, 1, 2))
    assert first == again != other


@each_strategy
def test_maximising_mirrors_minimising(strategy):
    space = space_of(SMALL | strategy)
    errors = record(space, noisy_recording)
    gains = {config: each._replace(scores=[-score for score in each.scores]) for config, each in errors.items()}
    minimised, maximised = run_search(space, errors), run_search(space, gains, maximize=True)
    assert [(each.config, len(each.scores)) for each in minimised] == [
        (each.config, len(each.scores)) for each in maximised
    ]


@each_strategy
@pytest.mark.parametrize("status", ["complete", "diverged", "failed"])
def test_a_search_goes_on_when_all_trials_tie_or_break(strategy, status):
    space = space_of(SMALL | strategy)
    trials = run_search(space, record(space, lambda _: Recording(status, [1.0] * 20, 1)))
    assert len({trial.config for trial in trials}) == 20


@pytest.mark.parametrize("name", ALL_SAMPLERS)
def test_a_sampler_can_have_every_trial_running_at_once(name):
    study = Study(space_of(SMALL | {"sampler": name}), maximize=False)
    assert len(set(iter(study.propose, None))) == 20


@pytest.mark.parametrize("name", ALL_PRUNERS)
def test_a_pruner_stops_bad_trials_and_spares_the_best(name):
    space = space_of({"sampler": "random", "pruner": name, "layers": 1, "lookahead": {"min": 0, "max": 29}})
    trials = run_search(space, record(space, steady(lambda architecture: architecture.lookahead)))
    statuses = {trial.config.architecture.lookahead: trial.status for trial in trials}
    assert statuses[0] == "complete"
    assert ("pruned" in statuses.values()) == (name != "none")


@pytest.mark.parametrize("name", ALL_PRUNERS)
def test_a_pruner_spares_a_leading_trial_that_goes_on_from_a_checkpoint(name):
    study = Study(space_of(SMALL | {"sampler": "random", "pruner": name}), maximize=False)
    for score in range(1, 7):
        study.finish(study.propose(), "complete", dict.fromkeys(range(1, 21), score))
    config = study.propose()
    assert not any(study.should_prune(config, epoch, 0.0) for epoch in range(3, 20))


@pytest.mark.parametrize("name", [name for name, algorithm in ALL_PRUNERS.items() if algorithm.supports_cost])
def test_a_pruner_that_supports_a_cost_spares_the_pareto_front(name):
    widths = {"layers": 1, "width": {"min": 1, "max": 20}}
    space = space_of(widths | {"sampler": "random", "pruner": name, "cost": "params"})
    trials = run_search(space, record(space, steady(lambda architecture: 1 / architecture.width)))
    assert [trial.status for trial in trials] == ["complete"] * 20


@pytest.mark.parametrize(("field", "table"), [("sampler", ALL_SAMPLERS), ("pruner", ALL_PRUNERS)])
def test_a_cost_is_refused_for_what_does_not_support_one_and_the_advice_works(field, table):
    for name in (name for name, algorithm in table.items() if not algorithm.supports_cost):
        with pytest.raises(SpecError, match=f"{field} = '{name}': looks at the score alone") as refusal:
            space_of(SMALL | {field: name, "cost": "flops"})
    for advised in str(refusal.value).partition(", use ")[2].rstrip(".").replace(" or ", ", ").split(", "):
        space = space_of(SMALL | {field: advised, "cost": "flops"})
        assert len(run_search(space, record(space, noisy_recording))) == 20

"""Sweeps in which every trial fails, and their retry once the cause is mended."""

from collections import Counter

import pytest

import dlstm
from dlstm.analysis.ranking import ranking
from dlstm.runner.api import plan_sweep
from dlstm.runner.failures import FailureGuard
from helpers import TINY_SINE
from in_process import ScriptedPool, drive

SWEEP = {"task": TINY_SINE, "seeds": 3, "train": {"epochs": 2}, "architectures": ["stacked"]}
TWO_VARIANTS = {"task": TINY_SINE | {"gamma": [1, 2]}}
SEARCH = {"search": {"trials": 3, "finalists": 1, "learning_rate": {"min": 0.01, "max": 0.1}}}
ADVICE = r"(?s)The first: no library here.*run the same command again"


def sweep(out, changes, fails=lambda spec: False, **pool_options):
    """The folder's trials after a sweep in which those that `fails` picks raise an error."""

    def score(spec, _):
        if fails(spec):
            raise ImportError("no library here")
        return 1.0

    return drive(plan_sweep(SWEEP | changes), out, ScriptedPool(score, 2, **pool_options), shown=True).trials


def always(spec):
    return True


def identities(trials):
    return sorted(trials.select("config", "seed", "origin").rows())


@pytest.mark.parametrize(
    "changes",
    [{"seeds": 1}, {"seeds": 5}, {"seeds": 6}, {"seeds": 20}, TWO_VARIANTS, SEARCH, SEARCH | {"architectures": []}],
    ids=["1", "5", "6", "20", "two variants", "tuning and a search", "a search alone"],
)
def test_a_sweep_that_failed_throughout_is_trained_by_the_same_command(tmp_path, changes):
    for _ in range(2):
        with pytest.raises(dlstm.DlstmError, match=ADVICE):
            sweep(tmp_path / "out", changes, always, workers=2)
    trials = sweep(tmp_path / "out", changes)
    assert set(trials["status"]) == {"complete"}
    assert identities(trials) == identities(sweep(tmp_path / "undisturbed", changes))


def test_an_extension_that_failed_throughout_is_trained_by_the_same_command(tmp_path):
    sweep(tmp_path, {})
    with pytest.raises(dlstm.DlstmError, match=ADVICE):
        sweep(tmp_path, {"seeds": 4}, always)
    assert sweep(tmp_path, {"seeds": 4})["status"].to_list() == ["complete"] * 4


def test_a_failure_among_successes_is_final(tmp_path):
    first = sweep(tmp_path, {}, lambda spec: spec.seed == 1)
    assert first["status"].to_list() == ["failed", "complete", "complete"]
    assert sweep(tmp_path, {}).equals(first)
    assert sweep(tmp_path, {"seeds": 4}, always)["status"][-1] == "failed"  # that error is known to strike only some


def test_a_variant_that_failed_throughout_spares_the_others_and_is_trained_later(tmp_path, capsys):
    def in_first_variant(spec):
        return "gamma=1" in spec.variant

    changes = TWO_VARIANTS | {"seeds": 8}
    first = sweep(tmp_path, changes, in_first_variant)
    assert Counter(first["status"]) == {"failed": 5, "complete": 8}
    assert "run the same command again" in capsys.readouterr().err
    assert sweep(tmp_path, changes, in_first_variant).equals(first)
    assert ranking(sweep(tmp_path, changes))["complete"].to_list() == [8, 8]


@pytest.mark.parametrize("changes", [{}, SEARCH], ids=["listed", "search"])
def test_a_folder_with_only_failed_rows_is_trained_and_keeps_them(tmp_path, monkeypatch, changes):
    out = tmp_path / "out"
    with monkeypatch.context() as as_in_earlier_releases:
        as_in_earlier_releases.setattr(FailureGuard, "admit", lambda _, trial: [trial])
        failed = sweep(out, changes, always)
    with pytest.raises(dlstm.DlstmError, match=ADVICE):
        sweep(out, changes, always)

    assert len(sweep(out, changes, limit=1)) == len(failed) + 1
    trials = sweep(out, changes)
    assert trials.head(len(failed)).equals(failed)
    retried = trials.slice(len(failed))
    assert identities(retried) == identities(sweep(tmp_path / "undisturbed", changes))
    assert sweep(out, changes, always).equals(trials)
    assert set(ranking(trials).select("seeds", "complete").rows()) == {(3, 3)}

"""Who gets workers, and trials that take theirs down, with real Ray."""

from collections import Counter

import pytest

import dlstm
from dlstm.cluster.connection import connected
from dlstm.cluster.resources import Needs, Resources
from dlstm.cluster.retries import Retries
from dlstm.spec.records import TrialSpec
from helpers import TINY_SINE
from processes import TROUBLED

GB = 10**9
NODES = [{"CPU": 4.0, "memory": 3 * GB}, {"CPU": 16.0, "GPU": 2.0, "memory": 64 * GB}, {"memory": 8 * GB}]
SMALL = {"seeds": 1, "train": {"epochs": 2}, "architectures": [{"family": "skip", "width": 4}]}


@pytest.mark.parametrize(
    ("asked", "trials", "gpus", "cpus"),
    [
        ({}, 100, 2, 3),
        ({}, 65, 2, 1),
        ({}, 1, 1, 0),
        ({"workers": 9, "trials_per_worker": 4}, 100, 2, 4),
        ({"workers": 1}, 100, 1, 0),
        ({"device": "CPU"}, 100, 0, 19),
        ({"device": "cuda"}, 100, 2, 0),
    ],
)
def test_gpus_come_first_and_cpu_nodes_take_the_rest(asked, trials, gpus, cpus):
    assert Resources(**asked).worker_counts(NODES, Needs(1, GB), trials) == {"cuda": gpus, "cpu": cpus}


@pytest.mark.parametrize(
    ("asked", "needs", "message"),
    [
        ({"device": "cuda"}, Needs(1, GB), "device = 'cuda': there is no GPU"),
        ({}, Needs(5, GB), "train.threads = 5: no node"),
        ({}, Needs(1, 4 * GB), "4.0 GB of memory"),
    ],
)
def test_what_no_node_has_is_refused(asked, needs, message):
    with pytest.raises(dlstm.SpecError, match=message):
        Resources(**asked).refuse_unfit(NODES[:1], needs)


def test_the_trials_of_a_gpu_are_parted_only_when_it_is_lost_again():
    retries, spec = Retries(), TrialSpec(1, "task", None, 1, "listed")
    assert retries.add(spec, alone=False, interleaved=True)
    assert (retries.next_isolated(), retries.next_shared()) == (None, spec)
    for alone in False, True, True:
        assert retries.add(spec, alone=alone, interleaved=True)
        assert (retries.next_isolated(), retries.next_shared()) == (spec, None)
    assert not retries.add(spec, alone=True, interleaved=True)
    assert not retries


@pytest.fixture(scope="module")
def _ray():
    with connected(Resources(workers=3)):
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("_ray")
class TestOnOneRay:
    def test_a_trial_that_hangs_or_kills_its_worker_fails_alone(self, tmp_path):
        spec = SMALL | {"task": {"name": TROUBLED, "trouble": ["exit", "none", "hang", "raise"]}}
        trials = dlstm.sweep(spec, tmp_path, workers=3, hang_seconds=3, progress=False).trials
        errors = dict(trials.select("task_trouble", "error").rows())
        assert len(trials) == 4
        assert errors["none"] is None
        assert "died 3 times: its process crashed" in errors["exit"]
        assert "hung for 3 s" in errors["hang"]
        assert "no library here" in errors["raise"]

    def test_if_every_trial_fails_it_stops_early_and_resumes_unless_the_data_changed(self, tmp_path):
        task = {"name": TROUBLED, "trouble": "raise", "unless": str(mended := tmp_path / "mended")}
        spec, out = SMALL | {"task": task, "seeds": 20}, tmp_path / "out"
        with pytest.raises(dlstm.DlstmError, match=r"stopped after [56],.*ImportError: no library here"):
            dlstm.sweep(spec, out, workers=1, progress=False)
        mended.touch()
        assert Counter(dlstm.sweep(spec, out, workers=1, progress=False).trials["status"]) == {"complete": 20}

        mended.write_text("other data")
        with pytest.raises(dlstm.SpecError, match=r"data checksum = .*Use a new folder"):
            dlstm.sweep(spec, out, progress=False)

    def test_a_driver_whose_node_has_left_the_cluster_stops_and_says_how_to_resume(self, tmp_path, monkeypatch):
        import ray

        nodes = [node | {"Alive": False} for node in ray.nodes()]
        monkeypatch.setattr(ray, "nodes", lambda: nodes)
        with pytest.raises(dlstm.DlstmError, match=r"has left the Ray cluster.*run the same command again"):
            dlstm.sweep(SMALL | {"task": TINY_SINE}, tmp_path, progress=False)
        assert dlstm.Results(tmp_path).trials.is_empty()

    def test_a_search_with_one_worker_repeats(self, tmp_path):
        search = {"trials": 20, "finalists": 1, "delay": {"min": 2, "max": 9}}
        spec = {"task": TINY_SINE, "params": 400, "seeds": 1, "train": {"epochs": 5}, "search": search}
        first, second = (
            dlstm.sweep(spec, tmp_path / name, workers=1, progress=False).trials.select("config", "status", "epochs")
            for name in "ab"
        )
        assert "pruned" in first["status"]
        assert first.equals(second)

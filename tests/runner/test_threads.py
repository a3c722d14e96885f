"""The embedded Ray is sized by the threads that a sweep will use, wherever they were set."""

import pytest

import dlstm
from dlstm.cluster.resources import Resources
from dlstm.runner.api import plan_sweep
from helpers import TINY_SINE, train_here
from processes import save

SWEEP = {"task": TINY_SINE, "seeds": 1, "train": {"epochs": 1}, "architectures": [{"family": "skip", "width": 2}]}


class RayStarts(Exception):
    """Raised in place of starting Ray, with the threads that it would be sized by."""


def threads_of(spec, out, monkeypatch, *settings):
    def connected(_, threads):
        raise RayStarts(threads)

    monkeypatch.setattr("dlstm.runner.api.connected", connected)
    monkeypatch.setattr("dlstm.runner.run.connected", connected)
    with pytest.raises(RayStarts) as raised:
        dlstm.sweep(spec, out, settings=settings, progress=False)
    return raised.value.args[0]


def test_a_cards_threads_count_unless_the_sweep_sets_its_own(tmp_path, monkeypatch):
    save(tmp_path / "card.yaml", {"task": "sine", "train": {"threads": 5}})
    spec = save(tmp_path / "sweep.yaml", SWEEP | {"task": ["reversal", "card.yaml"]})
    assert threads_of(spec, tmp_path / "out", monkeypatch) == 5
    assert threads_of(spec, tmp_path / "out", monkeypatch, "train.threads=[2, 3]") == 3


def test_a_resumed_folders_threads_count(tmp_path, monkeypatch):
    train_here(plan_sweep(SWEEP, ["train.threads=2"]), tmp_path)
    assert threads_of(SWEEP, tmp_path, monkeypatch, "seeds=2") == 2


def test_ray_has_the_cpus_for_the_workers_asked_for_and_always_for_one():
    assert Resources(device="cpu", workers=3).local_size(500) == (1500, 0, 3)
    assert Resources(device="cpu").local_size(1000) == (1000, 0, 1)

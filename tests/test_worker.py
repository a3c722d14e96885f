"""A worker's interleaving, on a CPU and, where there is one, on a GPU."""

from dataclasses import dataclass

import pytest
import torch

from dlstm.tasks.sine import Sine
from dlstm.tasks.treebanks import Word
from dlstm.training.records import Job
from dlstm.training.trial import Problem, Trial
from dlstm.training.worker import Worker
from helpers import TINY_SINE, finish, run_all, trial_of, variant_of, write_treebank

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
FAMILIES = {"family": ["gated-feedback", "bidirectional", "unconstrained"], "width": 6}
SENTENCES = [[Word("ab"[n % 2] * n, "XYZ"[n % 3]) for n in range(1, length)] for length in (3, 4, 21)] * 30


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def jobs_of(variant, label="task", first=0):
    return [Job(number, label, config, number, "listed") for number, config in enumerate(variant.listed, first)]


def losses(outcome):
    assert outcome.status == "complete", outcome.error
    return [epoch.train_loss for epoch in outcome.epochs]


def same(device, outcome):
    """A GPU's sums have no fixed order."""
    return losses(outcome) if device == "cpu" else pytest.approx(losses(outcome), rel=1e-2)


def test_trials_score_the_same_interleaved_as_alone(device, tmp_path, monkeypatch):
    monkeypatch.setattr("dlstm.tasks.pos.read_sentences", lambda _: SENTENCES)  # a bare machine cannot parse CoNLL-U
    task = {"name": "pos", "treebank": write_treebank(tmp_path, [])}
    variant = variant_of(task, FAMILIES, train={"epochs": [3, 1], "batch_size": 8})
    jobs = jobs_of(variant)
    together = run_all(Worker(device), {"task": (variant.task, variant.data)}, jobs)
    assert list(together) != sorted(together)  # the short ones overtook
    for job in jobs:
        alone = finish(Trial(job, Problem(variant.task, variant.data, device)))
        assert losses(together[job.trial]) == same(device, alone)


def test_a_search_trial_waits_for_the_driver_after_each_epoch(device):
    variant = variant_of(TINY_SINE, train={"epochs": 9})
    worker, [job] = Worker(device), jobs_of(variant)
    events = worker.advance({"task": (variant.task, variant.data)}, [job._replace(origin="search")], []).events
    while not events:
        events = worker.advance({}, [], []).events
    assert [news.epoch for _, news in events] == [1]
    events = worker.advance({}, [], [job.trial]).events
    [(_, outcome)] = events or worker.advance({}, [], []).events
    assert (outcome.status, len(outcome.epochs), outcome.test_score, outcome.weights) == ("pruned", 1, None, None)


class Crowded(torch.nn.Module):
    """An encoder that raises while its worker runs more than `most` trials."""

    worker = None

    def __init__(self, most, error):
        super().__init__()
        self.most, self.error = most, error

    def forward(self, inputs, lengths):
        if len(self.worker._running) > self.most:
            raise self.error("no room")
        return inputs


@dataclass(frozen=True)
class Demanding(Sine):
    most: int
    error: type

    def encoder(self, data):
        return Crowded(self.most, self.error)


@pytest.mark.parametrize(
    ("most", "error", "status"),
    [(2, torch.OutOfMemoryError, "complete"), (0, torch.OutOfMemoryError, "failed"), (2, KeyError, "failed")],
    ids=["fits with fewer neighbours", "never fits", "raises"],
)
def test_a_trial_in_trouble_leaves_the_others_unharmed(device, monkeypatch, most, error, status):
    variant = variant_of(TINY_SINE, FAMILIES, train={"epochs": [2, 3]})
    demanding = Demanding(**vars(variant.task), most=most, error=error)
    problems = {"task": (variant.task, variant.data), "demanding": (demanding, variant.data)}
    jobs = jobs_of(variant)
    undisturbed = run_all(Worker(device), problems, jobs)
    monkeypatch.setattr(Crowded, "worker", Worker(device))
    outcomes = run_all(Crowded.worker, problems, [jobs[0]._replace(variant="demanding"), *jobs[1:]])

    assert outcomes[0].status == status
    if status == "failed":
        assert "no room" in outcomes.pop(0).error
    for number, outcome in outcomes.items():
        assert losses(outcome) == same(device, undisturbed[number])


def test_only_as_many_run_at_once_as_fit(monkeypatch):
    monkeypatch.setattr("dlstm.training.worker.machine_memory", lambda: 1000)
    monkeypatch.setattr("dlstm.training.worker.trial_bytes", lambda *_: 300)
    monkeypatch.setattr(Crowded, "worker", Worker())
    variant = variant_of(TINY_SINE, FAMILIES, train={"epochs": [1, 2]})
    for most, statuses in (2, {"complete"}), (1, {"complete", "failed"}):
        problems = {"task": (Demanding(**vars(variant.task), most=most, error=KeyError), variant.data)}
        outcomes = run_all(Crowded.worker, problems, jobs_of(variant))
        assert {outcome.status for outcome in outcomes.values()} - {"complete"} == statuses - {"complete"}


@needs_gpu
@pytest.mark.parametrize(
    ("architecture", "backend"),
    [
        ({"family": "gated-feedback", "width": 20}, "triton"),
        ({"family": "skip", "width": 90}, "triton"),
        ({"family": "bidirectional", "width": 9}, "triton"),
        ({"family": "unconstrained", "width": 300, "delay": 1}, "cudnn"),
    ],
)
def test_graphs_on_a_gpu_train_as_a_cpu_does(architecture, backend):
    on_gpu = trial_of(TINY_SINE, architecture, device="cuda", epochs=4, learning_rate=2e-3)
    graphs = []
    on_gpu._lane.close = lambda close=on_gpu._lane.close: (graphs.extend(on_gpu._lane._graphs.values()), close())
    got, want = finish(on_gpu), finish(trial_of(TINY_SINE, architecture, epochs=4, learning_rate=2e-3))
    assert (got.backend, got.device) == (backend, torch.cuda.get_device_name())
    assert sum(map(bool, graphs)) >= 2  # training and validation
    assert losses(got) == pytest.approx(losses(want), rel=2e-3)
    assert got.test_score == pytest.approx(want.test_score, rel=1e-2)


@needs_gpu
@pytest.mark.parametrize("precision", ["tf32", "bf16"])
@pytest.mark.parametrize("width", [48, 256])
def test_scores_hold_at_lower_precision(precision, width):
    architecture = {"family": "unconstrained", "delay": 3, "width": width}
    trial = trial_of("reversal", architecture, device="cuda", precision=precision, learning_rate=5e-3)
    assert finish(trial).test_score == pytest.approx(1 / 4 + 3 / 4 * 6 / 8, abs=0.02)  # the closed-form bound

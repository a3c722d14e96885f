"""A worker's interleaving, on a CPU and, where there is one, on a GPU."""

from dataclasses import dataclass

import pytest
import torch

from dlstm.spec.records import Checkpoint, Decision, Instructions, TrialResult, TrialSpec
from dlstm.tasks.cards import TASKS
from dlstm.tasks.treebanks import Word
from dlstm.training.device_data import DeviceData
from dlstm.training.trial import Trial
from dlstm.training.worker import Worker
from helpers import TINY_SINE, finish, trial_of, variant_of, write_treebank
from processes import TROUBLED

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
FAMILIES = {"family": ["gated-feedback", "bidirectional", "unconstrained"], "width": 6}
SENTENCES = [[Word("ab"[n % 2] * n, "XYZ"[n % 3]) for n in range(1, length)] for length in (3, 4, 21)] * 30


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def specs_of(variant, label="task", first=0):
    return [TrialSpec(number, label, config, number, "listed") for number, config in enumerate(variant.listed, first)]


def run_all(worker, variants, specs):
    """Each trial's result by its number, in the order that they ended."""
    results, instructions = {}, Instructions(variants, specs)
    while len(results) < len(specs):
        events, _ = worker.advance(instructions)
        results |= {trial: update for trial, update in events if isinstance(update, TrialResult)}
        instructions = Instructions()
    return results


def losses(result):
    assert result.status == "complete", result.error
    return [epoch.train_loss for epoch in result.epochs]


def same(device, result):
    """A GPU's sums have no fixed order."""
    return losses(result) if device == "cpu" else pytest.approx(losses(result), rel=1e-2)


def test_trials_score_the_same_interleaved_as_alone(device, tmp_path, monkeypatch):
    monkeypatch.setattr("dlstm.tasks.pos.read_sentences", lambda _: SENTENCES)  # a bare machine cannot parse CoNLL-U
    task = {"name": "pos", "treebank": write_treebank(tmp_path, [])}
    variant = variant_of(task, FAMILIES, train={"epochs": [3, 1], "batch_size": 8})
    specs = specs_of(variant)
    together = run_all(Worker(device), {"task": (variant.task, variant.data)}, specs)
    assert list(together) != sorted(together)  # the short ones overtook
    for spec in specs:
        alone = finish(Trial(spec, DeviceData(variant.task, variant.data, device)))
        assert losses(together[spec.trial]) == same(device, alone)


def test_a_search_trial_works_one_epoch_ahead_and_is_pruned_as_if_it_had_waited(device):
    variant = variant_of(TINY_SINE, "skip", train={"epochs": 9})
    variants, spec = {"task": (variant.task, variant.data)}, specs_of(variant)[0]._replace(origin="search")
    results = []
    for runs_ahead in False, True:
        worker = Worker(device)
        events = worker.advance(Instructions(variants, [spec]), seconds=60).events
        while runs_ahead and worker.has_work():
            events += worker.advance(Instructions()).events
        assert [update.epoch for _, update in events] == [1]
        [(_, result)] = worker.advance(Instructions(decisions={spec.trial: Decision.PRUNE}), seconds=60).events
        assert (result.status, len(result.epochs), result.test_score, result.weights) == ("pruned", 1, None, None)
        results.append([block.rms for block in result.blocks])
    assert results[0] == pytest.approx(results[1], rel=0 if device == "cpu" else 1e-2)


def test_a_trial_goes_on_from_any_checkpoint_as_if_it_had_never_stopped(device):
    train = {"epochs": 4, "batch_size": 8, "relax_after": 2, "learning_rate": 0.3}
    variant = variant_of({"name": TROUBLED}, {"family": "feedback", "width": 4}, train=train)
    [spec], device_data = specs_of(variant), DeviceData(variant.task, variant.data, device)
    trial, checkpoints = Trial(spec, device_data, checkpoint_seconds=0), []
    while not isinstance(whole := trial.advance(), TrialResult):
        if isinstance(whole, Checkpoint):
            checkpoints.append(whole)
    assert len(checkpoints) == 3
    for done, checkpoint in enumerate(checkpoints, 1):
        resumed = finish(Trial(spec._replace(checkpoint=checkpoint), device_data))
        assert resumed.epochs[:done] == whole.epochs[:done]  # with their times, so they were not trained again
        assert losses(resumed) == same(device, whole)
        if device == "cpu":
            assert (resumed.weights, resumed.growth, resumed.blocks) == (whole.weights, whole.growth, whole.blocks)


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
class Demanding(TASKS["sine"]):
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
    variants = {"task": (variant.task, variant.data), "demanding": (demanding, variant.data)}
    specs = specs_of(variant)
    undisturbed = run_all(Worker(device), variants, specs)
    monkeypatch.setattr(Crowded, "worker", Worker(device))
    results = run_all(Crowded.worker, variants, [specs[0]._replace(variant="demanding"), *specs[1:]])

    assert results[0].status == status
    if status == "failed":
        assert "no room" in results.pop(0).error
    for number, result in results.items():
        assert losses(result) == same(device, undisturbed[number])


def test_only_as_many_run_at_once_as_fit(monkeypatch):
    monkeypatch.setattr("dlstm.training.worker.machine_memory", lambda: 1000)
    monkeypatch.setattr("dlstm.training.worker.trial_bytes", lambda *_: 300)
    monkeypatch.setattr(Crowded, "worker", Worker())
    variant = variant_of(TINY_SINE, FAMILIES, train={"epochs": [1, 2]})
    for most, statuses in (2, {"complete"}), (1, {"complete", "failed"}):
        variants = {"task": (Demanding(**vars(variant.task), most=most, error=KeyError), variant.data)}
        results = run_all(Crowded.worker, variants, specs_of(variant))
        assert {result.status for result in results.values()} - {"complete"} == statuses - {"complete"}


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
    graphs, stream = [], on_gpu._stream
    stream.close = lambda close=stream.close: (graphs.extend(stream._graphs.values()), close())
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

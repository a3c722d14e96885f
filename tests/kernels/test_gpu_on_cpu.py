"""As much of the GPU path as can be checked without a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import dlstm
from dlstm.models import backends, kernel_check
from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.train import TrainOptions
from dlstm.tasks.batches import Batches, Uploader
from dlstm.training.model import TrialModel
from dlstm.training.steps import Steps
from helpers import small_tasks, variant_of, write_treebank

SENTENCES = [" ".join(f"w{word * length}/T{word % 3}" for word in range(length)) for length in range(1, 71)]


@pytest.mark.slow
@pytest.mark.parametrize(("capability", "kilobytes"), [(80, 163), (90, 227)])
def test_the_kernels_compile_within_shared_memory(capability, kilobytes):
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = [sys.executable, Path(__file__).with_name("compile_triton.py"), str(capability)]
    needs = json.loads(subprocess.check_output(script, env=environment))
    assert len(needs) == 6
    assert 0 < max(needs.values()) <= kilobytes * 1024, needs


@pytest.fixture
def gpu_choice(monkeypatch):
    """The back end that a GPU would get, with the kernel's check running wherever Triton runs here."""
    pytest.importorskip("triton")
    monkeypatch.setattr(kernel_check, "_passed", {})
    weight = torch.zeros(1, device="cuda" if torch.cuda.is_available() else "cpu")
    as_if = SimpleNamespace(is_cuda=True, is_cpu=False, dtype=weight.dtype, device=weight.device)
    return lambda family, **sizes: backends.backend_for(dlstm.Architecture(family, **sizes).wirings(3)[0], as_if, None)


@pytest.mark.slow
def test_small_and_gated_networks_get_triton_and_large_dense_ones_cudnn(gpu_choice, monkeypatch):
    assert gpu_choice("gated-feedback", layers=2, width=5) == gpu_choice("bidirectional", width=8) == "triton"
    assert gpu_choice("unconstrained", width=1024) == gpu_choice("stacked", layers=2, width=512) == "cudnn"
    monkeypatch.setattr(kernel_check, "_compare", lambda *_: None)
    assert gpu_choice("gated-feedback", width=341) == gpu_choice("skip", width=341) == "triton"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["wrong values", "wrong gradients", "no compiler"])
def test_a_kernel_that_fails_its_check_is_announced_once_and_not_used(gpu_choice, monkeypatch, fault):
    from dlstm.kernels.cuda import function

    def faulty(*arguments, sound=function.recurrence):
        if fault == "no compiler":
            raise RuntimeError("ptxas is missing")
        y = sound(*arguments)
        return y + 0.1 if fault == "wrong values" else 1.1 * y - 0.1 * y.detach()

    monkeypatch.setattr(function, "recurrence", faulty)
    for family, fallback in ("feedback", "cudnn"), ("gated-feedback", "reference"):
        with pytest.warns(kernel_check.FallbackWarning, match="failed its check") as caught:
            assert [gpu_choice(family, layers=2, width=3) for _ in range(2)] == [fallback] * 2
        assert len(caught) == 1


@pytest.mark.parametrize(
    "described",
    [{"family": "gated-feedback"}, {"family": "bidirectional"}, {"family": "tapped", "lookahead": 2, "input_taps": 2}],
    ids=lambda described: described["family"],
)
@pytest.mark.parametrize("name", ["sine", "reversal", "pos", "masked-lm", "table"])
@pytest.mark.slow
def test_a_step_never_reads_a_value(tmp_path, monkeypatch, name, described):
    """Tensors on the meta device have no values, so whatever would wait for a GPU raises here."""
    function = pytest.importorskip("dlstm.kernels.cuda.function")
    launches = []
    monkeypatch.setattr(function, "_run", lambda kernel, *_: launches.append(kernel))
    monkeypatch.setattr(function, "product_precision", lambda _: "tf32")
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())  # meta has none
    monkeypatch.setattr("dlstm.models.delayed.backend_for", lambda *_: "triton")
    monkeypatch.setattr(torch, "_fused_adam_", lambda *_, **__: None)
    variant, meta = variant_of(small_tasks(tmp_path)[name]), torch.device("meta")
    model = TrialModel(variant.task, variant.data, dlstm.Architecture(**described, width=4)).to(meta)
    steps = Steps(model, variant.task, variant.data, TrainOptions(block_penalty=0.1))
    batches = Batches(variant.data.train, variant.data.objective, Uploader(meta))

    steps.fit(batches.shuffled(8, torch.Generator())[0])
    steps.evaluate(batches.by_length[0])
    steps.test(batches.by_length[0])
    steps.forward(batches.by_length[0])
    networks = sum(isinstance(module, DelayedLSTM) for module in model.modules())
    assert (launches.count(function.forward), launches.count(function.backward)) == (4 * networks, networks)
    with pytest.raises(RuntimeError, match="meta"):
        steps.take_means()


def test_fixed_shapes_give_the_same_loss_in_a_few_buckets(tmp_path, monkeypatch):
    variant = variant_of({"name": "pos", "treebank": write_treebank(tmp_path, SENTENCES)})
    model = TrialModel(variant.task, variant.data, dlstm.Architecture("skip", width=4, lookahead=2)).eval()
    steps = Steps(model, variant.task, variant.data, TrainOptions())

    def evaluated():
        batches = Batches(variant.data.train, variant.data.objective, Uploader())
        selections = batches.shuffled(2, torch.Generator().manual_seed(0))
        for selection in selections:
            steps.evaluate(selection)
        return steps.take_means(), {selection.longest for selection in selections}

    exact, shapes = evaluated()
    for module in "tasks.batches", "tasks.word_encoder", "training.steps":
        monkeypatch.setattr(f"dlstm.{module}.needs_fixed_shapes", lambda _: True)
    fixed, buckets = evaluated()
    assert fixed == pytest.approx(exact, rel=1e-5)
    assert len(shapes) > 20
    assert buckets <= {16, 24, 32, 48, 64, 70}

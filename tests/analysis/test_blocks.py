"""Block studies on planted truth, and the measurements that they read."""

import tracemalloc
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
import yaml
from torch.utils.flop_counter import FlopCounterMode

import dlstm
from dlstm.analysis.band import band_in_words, band_of
from dlstm.analysis.blocks import meaning
from dlstm.analysis.evidence import Link
from dlstm.models.reference import cell
from dlstm.runner.api import plan_sweep
from dlstm.spec.wiring import INPUT
from dlstm.training.blocks import mean_openings
from dlstm.training.lags import unit_lags
from helpers import TINY_SINE, call, finish, train_here, trial_of

TASK = """
import numpy as np
import dlstm

class Planted(dlstm.Task):
    ahead: int = 0
    scale: float = 1.0

    def load(self, base):
        def split(count):
            x = np.random.default_rng(count).standard_normal((count, 6))
            y = x + np.pad(x, [(0, 0), (0, self.ahead)])[:, self.ahead :]
            return dlstm.Split.of_arrays(x[..., None], y * self.scale)

        train = split(480)
        return dlstm.Data(train, split(64), split(65), dlstm.Regression.standardising(train.targets), features=1)
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr("dlstm.runner.block_study.in_stages", lambda *_: nullcontext(train_here))
    (tmp_path / "planted.py").write_text(TASK)

    def run(architecture, options=None, **task):
        sweep = {"task": {"name": "planted.py:Planted", **task}, "architectures": [{"width": 8, **architecture}]}
        sweep["train"] = {"epochs": 8, "batch_size": 32, "learning_rate": 0.03}
        (spec := tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
        train_here(plan_sweep(spec), out := tmp_path / "out")
        return dlstm.study_blocks(out, spec=spec, penalties=[0.008], progress=False, **options or {}).networks()

    return run


def test_only_the_block_that_can_supply_the_future_is_needed_at_any_scale(study, tmp_path, capsys):
    networks = study({"pattern": "xxx/xxx/xxx", "delay": 2}, ahead=1, scale=[1e-4, 1e4])
    assert len(networks) == 2
    for network in networks:
        assert network.table.filter(verdict="needed")["meaning"].to_list() == ["layer 1 to 3, one step ahead"]
        assert dlstm.Architecture(**yaml.safe_load(network.sparsest)).name == "skip-3x8-d2"
    assert call(capsys, "blocks", tmp_path / "out").count("Block 1 to 3 is needed") == 2
    with pytest.raises(dlstm.SpecError, match="never imported unasked"):
        dlstm.study_blocks(tmp_path / "out")


def test_a_causal_task_needs_none_although_it_uses_them(study):
    [network] = study({"pattern": "xxx/xxx/xxx", "delay": 2})
    assert (network.verdicts.needed, network.verdicts.sparsest) == ([], frozenset())
    assert "used" in network.table["verdict"]


def test_redundant_routes_are_one_of_these(study):
    [network] = study({"pattern": "xx../xx../xxx./xxxx", "delay": 3}, ahead=1)
    assert network.verdicts.needed == [{Link(1, 3), Link(1, 4), Link(2, 4)}]
    assert len(network.verdicts.sparsest) == 1
    assert "One of these is needed: 1 to 3, 1 to 4 or 2 to 4" in next(network.sentences())


def test_relaxing_grows_the_needed_block_from_zero(study):
    [network] = study({"family": "constrained"}, {"relax": True}, ahead=1)
    assert network.verdicts.needed == [{Link(1, 3)}]
    sizes = network.growth.filter(source=1, target=3)["rms"]
    assert (sizes[:9].max(), len(sizes)) == (0, 17)
    assert sizes[9:].min() > 0.01


def test_a_block_that_the_delay_depends_on_is_needed_without_retraining(tmp_path):
    plan = plan_sweep({"task": TINY_SINE, "train": {"epochs": 1}, "architectures": [{"family": "skip", "width": 4}]})
    [network] = dlstm.Blocks(train_here(plan, tmp_path)).networks()
    assert "cannot reach the output" in next(network.sentences())


@pytest.mark.parametrize(
    ("link", "inputs", "words"),
    [((3, 1), "first", "layer 3 to 1, three steps back"), ((1, 3), "all", "layer 1 to 3, one step back")],
)
def test_meanings(link, inputs, words):
    assert meaning(Link(*link), inputs) == words


def band(net):
    lags = [unit.lag for unit in unit_lags(net, torch.randn(64, 24, 4), None)]
    return band_of(net.block(1, 1).detach().view(32, 4, 32).square().mean(1).sqrt().T.numpy(), lags)


@torch.no_grad()
def test_a_stack_is_found_among_shuffled_units_and_not_in_a_random_matrix():
    net = dlstm.build(dlstm.Architecture("unconstrained", width=32, delay=3), 4)
    assert band_in_words(
        [band(dlstm.build(dlstm.Architecture("unconstrained", width=32, delay=3), 4)) for _ in "123"]
    ).startswith("no ")
    layer = torch.randperm(32) // 8
    hops = layer[None, :] - layer[:, None]  # (source, target)
    net.block(1, 1).view(32, 4, 32).mul_(((hops == 0) + 3 * (hops == 1))[:, None])
    net.weight[:4].view(4, 4, 32).mul_(3 * (layer == 0))
    found = band(net)
    assert found.share > 0.95
    assert found.shuffled == pytest.approx(0.42, abs=0.02)
    assert band_in_words([found]).startswith("a stack-like band has emerged")


def test_a_mean_opening_is_that_of_the_equations():
    net, x, lengths = dlstm.build(dlstm.Architecture(pattern="xgg/xxg/gxx", width=5), 2), torch.randn(2, 6, 2), [6, 3]
    wiring, found = net.wiring, {}
    for sequence, length in zip(x, lengths, strict=True):
        h, c = [torch.zeros(1, 5)] * 3, [torch.zeros(1, 5)] * 3
        for step in range(length):
            seen = {INPUT: sequence[step, None], **dict(enumerate(h))}
            for layer in (layer for layer in range(3) if step >= wiring.hold[layer]):
                h[layer], c[layer] = cell(wiring, net.weight, net.bias, net.gate_weight, layer, seen, c[layer])
                for span in (span for span in wiring.spans_into(layer) if span.gate):
                    reads = torch.cat([seen[layer - 1][0], seen[layer][0], torch.ones(1)])
                    found.setdefault(span.rows.start, []).append((reads @ net.gate_weight[span.gate]).sigmoid().item())
    want = {row: np.mean(each) for row, each in found.items()}
    assert mean_openings(net, x, torch.tensor(lengths)) == pytest.approx(want, rel=1e-5)


def test_gate_norms_growth_and_test_parts_agree_with_the_model():
    trial = trial_of(TINY_SINE | {"eval_samples": 250}, {"family": "skip", "width": 6}, epochs=3)
    outcome, model, data = finish(trial), trial.model, trial._problem.data
    [skip], weights = [block for block in outcome.blocks if block.extra], model.network.block(3, 1).detach()
    by_gate = [float(part.square().mean().sqrt()) for part in weights.chunk(4, 1)]
    assert [skip.rms_input, skip.rms_forget, skip.rms_cell, skip.rms_output] == pytest.approx(by_gate)
    growth = pl.DataFrame(outcome.growth).filter(source=1, target=3)["rms"]
    assert (len(growth), growth[outcome.best.epoch]) == (4, pytest.approx(skip.rms))

    answers = model(torch.tensor(data.test.inputs).view(250, 10, 1), None)[0].detach().numpy()
    errors = (answers * data.objective.scale + data.objective.mean - data.test.targets).reshape(250, 10) ** 2
    assert [part.positions for part in outcome.test_parts] == [30, 20] * 50
    assert outcome.test_parts[1].score == pytest.approx(errors[3:5].mean(), rel=1e-4)


@pytest.mark.parametrize("family", ["stacked", "bidirectional", "skip", "unconstrained"])
def test_flops_are_what_torch_counts(family):
    architecture = dlstm.Architecture(family, layers=2, width=6)
    net, counts = dlstm.build(architecture, 3, "reference"), []
    for steps in 4, 5:
        with FlopCounterMode(display=False) as counter:
            torch.nn.Linear(architecture.output_size, 7)(net(torch.zeros(1, steps, 3)))
        counts.append(counter.get_total_flops())
    assert architecture.flops(3, 7) == counts[1] - counts[0]


def test_peak_memory_is_near_what_a_step_allocates():
    trial = trial_of(TINY_SINE | {"length": 200}, {"family": "skip", "width": 32}, epochs=1, batch_size=64)
    cost, x = finish(trial).cost, torch.zeros(64, 200, 1)
    tracemalloc.start()  # the kernel's memory is NumPy's, which it sees
    trial.model(x, None).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cost.peak_bytes == pytest.approx(peak, rel=0.1)
    assert min(cost) > 0


def test_relaxing_restarts_the_schedule_and_must_leave_epochs():
    train = next(iter(plan_sweep({"task": TINY_SINE, "architectures": ["skip"]}).variants[0].listed)).train
    relaxed = replace(train, epochs=2 * train.epochs, relax_after=train.epochs)
    assert [relaxed.rate_in(n + 1) for n in range(60)] == [train.rate_in(n + 1) for n in range(30)] * 2
    with pytest.raises(dlstm.SpecError, match="relax_after"):
        plan_sweep({"task": TINY_SINE, "train": {"relax_after": 30}, "architectures": ["skip"]})

"""What a trial measures for the analysis: its blocks, its test parts and its cost."""

import tracemalloc
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import dlstm
from dlstm.models.reference import cell
from dlstm.models.taps import tapped_inputs
from dlstm.runner.api import plan_sweep
from dlstm.spec.wiring import INPUT
from dlstm.training.blocks import mean_openings
from helpers import TINY_SINE, finish, trial_of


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


def test_openings_with_input_taps_are_those_on_the_inputs_side_by_side():
    tapped = dlstm.build(dlstm.Architecture(pattern="xg/xx", width=5, input_taps=3), 2)
    plain = dlstm.build(dlstm.Architecture(pattern="xg/xx", width=5), 6)
    plain.load_state_dict(tapped.state_dict())
    x = torch.randn(2, 6, 2)
    assert mean_openings(tapped, x, None) == mean_openings(plain, tapped_inputs(x, 3), None) != {}


def test_gate_norms_growth_and_test_parts_agree_with_the_model():
    trial = trial_of(TINY_SINE | {"eval_samples": 250}, {"family": "skip", "width": 6}, epochs=3)
    outcome, model, data = finish(trial), trial.model, trial._device_data.data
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

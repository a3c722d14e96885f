"""A model with taps: its read-out, its size and cost, its training, what is measured of it, and its export."""

import json
import runpy
from dataclasses import replace
from itertools import product

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from dlstm import Architecture, build
from dlstm.models.delayed import DelayedLSTM
from dlstm.models.readout import Readout
from dlstm.models.taps import side_by_side, tapped_inputs
from dlstm.spec.records import Config
from dlstm.spec.train import TrainOptions
from dlstm.spec.wiring import Taps
from dlstm.trained.exporting import standalone_files
from dlstm.training.description import describe_model
from dlstm.training.memory_estimate import trial_bytes
from dlstm.training.model import TrialModel
from dlstm.training.tap_damping import damped_taps
from helpers import TINY_SINE, finish, trial_of, variant_of, write_treebank

OUTPUTS = [1, 3, 4, 8, 9, 65]  # on each side of the limits between the three ways to compute a read-out


@pytest.mark.parametrize("outputs", OUTPUTS)
@pytest.mark.parametrize("taps", [1, 2, 7, 50])
def test_a_read_out_of_the_history_is_a_linear_layer_on_the_taps_side_by_side(taps, outputs):
    torch.manual_seed(0)
    readout = Readout(5, Taps(output=taps), 3, outputs).double()
    for parameter in readout.parameters():
        torch.nn.init.normal_(parameter)
    history = torch.randn(3, 4 + taps - 1, 5, dtype=torch.float64, requires_grad=True)
    states = torch.stack([torch.cat([row[t + tap] for tap in range(taps)]) for row in history for t in range(4)])
    expected = states @ readout.weight_by_tap().flatten(1).T + readout.bias
    torch.testing.assert_close(readout(states), expected)

    leaves = [history, *readout.parameters()]
    for positions in None, torch.tensor([1, 4, 11]):
        actual = readout.of_history(history, positions).T
        wanted = expected if positions is None else expected[positions]
        torch.testing.assert_close(actual, wanted)
        d_y = torch.randn_like(wanted)
        gradients = torch.autograd.grad(wanted, leaves, d_y, retain_graph=True)
        torch.testing.assert_close(torch.autograd.grad(actual, leaves, d_y), gradients)


@pytest.mark.parametrize("outputs", [1, 4, 9])
def test_a_read_out_trains_where_any_axis_has_one_entry(outputs):
    """Torch picks a convolution, and guesses a tensor's layout, from its sizes."""
    for batch, time, state_size, taps in product([1, 2], [1, 3], [1, 2], [2, 5, 49]):
        readout = Readout(state_size, Taps(output=taps), 1, outputs)
        history = torch.randn(batch, time + taps - 1, state_size, requires_grad=True)
        losses = readout.of_history(history).square().sum(), readout(side_by_side(history, taps)).square().sum()
        torch.testing.assert_close(*(torch.autograd.grad(loss, [history, *readout.parameters()]) for loss in losses))


@pytest.mark.parametrize("outputs", [1, 8, 65])
def test_a_read_out_keeps_no_copy_of_the_states_for_each_tap(outputs):
    history = torch.randn(8, 132, 50, requires_grad=True)  # larger than any weights
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()), lambda _: None):
        Readout(50, Taps(output=33), 32, outputs).of_history(history)
    assert max(sizes) == history.numel()


@pytest.mark.parametrize("outputs", [1, 8, 9])
@pytest.mark.parametrize(
    "described",
    [
        {"family": "tapped", "lookahead": 3},
        {"family": "skip", "lookahead": 1, "input_taps": 3, "output_taps": 5, "outputs": "all"},
        {"family": "bidirectional", "layers": 2, "input_taps": 4},
        {"family": "stacked", "layers": 2, "input_taps": 4},
    ],
)
def test_params_and_flops_are_what_torch_counts(described, outputs):
    architecture = Architecture(**described, width=6)
    net = build(architecture, 3, "reference")
    readout = Readout(architecture.state_size, architecture.taps, 0, outputs)
    assert architecture.parameter_count(3, outputs) == sum(
        p.numel() for p in [*net.parameters(), *readout.parameters()]
    )
    assert (readout.tap_weight is None) == (outputs <= 8 or architecture.output_taps == 1)
    counts = []
    for steps in 4, 5:
        with FlopCounterMode(display=False) as counter:
            readout.of_history(getattr(net, "history", net)(torch.zeros(1, steps, 3)))
        counts.append(counter.get_total_flops())
    assert architecture.flops(3, outputs) == counts[1] - counts[0]


def test_what_all_taps_share_is_learned_more_slowly_and_the_rest_as_usual():
    readout = Readout(1, Taps(output=4), 3, 1)
    before = readout.weight.detach().clone()
    with damped_taps(readout):
        [gradient] = torch.autograd.grad(readout(torch.tensor([9.0, 7.0, 8.0, 8.0])), readout.weight)
        readout.weight.data += torch.tensor([4.0, 4.0, 5.0, 3.0])
    assert gradient.tolist() == [[3.0, 1.0, 2.0, 2.0]]
    torch.testing.assert_close(readout.weight - before, torch.tensor([[1.0, 1.0, 2.0, 0.0]]))
    assert torch.autograd.grad(readout(torch.ones(4)), readout.weight)[0].tolist() == [[1.0] * 4]


def test_each_taps_row_agrees_with_the_model():
    trial = trial_of(TINY_SINE, {"family": "tapped", "width": 6, "lookahead": 2, "input_taps": 4}, epochs=3)
    result, model = finish(trial), trial.model
    assert [tap[:3] for tap in result.taps] == [
        *(("input", tap, tap - 2) for tap in (1, 2, 3, 4)),
        *(("output", tap, tap - 1) for tap in (1, 2, 3)),
    ]
    assert len(result.units) == 6
    weights = [*model.network.weight[:4], *model.readout.weight.view(3, 6)]
    assert [tap.rms for tap in result.taps] == pytest.approx([each.square().mean().sqrt().item() for each in weights])

    x, targets, _ = trial._device_data.valid.by_length[0].take()
    untapped = DelayedLSTM(replace(model.network.wiring, delay=0))
    untapped.load_state_dict(model.network.state_dict())

    def loss(line=None, tap=None):
        inputs = tapped_inputs(torch.nn.functional.pad(x, (0, 0, 0, 2)), 4).clone()
        if line == "input":
            inputs[..., tap - 1] = x.mean()
        states = side_by_side(untapped(inputs), 3).flatten(0, 1).unflatten(1, (3, 6)).clone()
        if line == "output":
            states[:, tap - 1] = states[:, tap - 1].mean(dim=0)
        outputs = model.readout(states.flatten(1)).T
        return trial._device_data.data.objective.loss(outputs, targets.flatten()).item() / targets.numel()

    assert loss() == pytest.approx(result.best.valid_loss, rel=1e-5)
    rises = [loss(tap.line, tap.tap) - loss() for tap in result.taps]
    assert [tap.ablation for tap in result.taps] == pytest.approx(rises, abs=1e-5)


@pytest.mark.parametrize(
    ("described", "lines"),
    [
        ({"family": "skip", "lookahead": 2}, []),
        ({"family": "bidirectional", "layers": 2, "input_taps": 2}, ["input"] * 2),
        ({"family": "gated-feedback", "input_taps": 2, "output_taps": 3}, ["input"] * 2 + ["output"] * 3),
    ],
)
def test_only_a_line_of_several_taps_has_rows(described, lines):
    result = finish(trial_of(TINY_SINE, described | {"width": 3}, epochs=1))
    assert (result.status, [tap.line for tap in result.taps]) == ("complete", lines)


def test_the_memory_estimate_counts_a_copy_for_each_input_tap_and_none_for_each_output_tap():
    data = variant_of(TINY_SINE).data

    def estimate(**taps):
        architecture = Architecture("unconstrained", width=100, lookahead=4, **taps)
        return trial_bytes(Config(architecture, TrainOptions(batch_size=32)), data)

    positions = 32 * TINY_SINE["length"]
    assert estimate(input_taps=1001) - estimate() > 4 * positions * 1000
    assert 0 < estimate(output_taps=5) - estimate() < 4 * positions * 5 * 100


@pytest.mark.parametrize("characters", [{"family": "tapped", "delay": 2}, {"family": "bidirectional"}])
@pytest.mark.parametrize("described", [{"family": "skip", "output_taps": 5}, {"family": "bidirectional", "layers": 2}])
@pytest.mark.parametrize("tags", [3, 12])
def test_an_exported_tagger_with_taps_at_both_levels_equals_the_model(tmp_path, described, characters, tags):
    names = ["ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN"][:tags]
    words = [f"w{'abc'[: index % 3]}{index}" for index in range(tags)]
    sentence = " ".join(f"{word}/{tag}" for word, tag in zip(words, names, strict=True))
    task = {"name": "pos", "treebank": write_treebank(tmp_path, [sentence] * 4)}
    variant = variant_of(task | {"characters": characters | {"width": 3, "input_taps": 2}})
    architecture = Architecture(**described, width=4, input_taps=3)
    model = TrialModel(variant.task, variant.data, architecture).eval()
    saved = json.loads(json.dumps(describe_model(variant.task, variant.data, architecture), default=str))
    for name, text in standalone_files(saved).items():
        (tmp_path / name).write_text(text, "utf-8")
    exported = runpy.run_path(tmp_path / "model.py")["Model"](tmp_path, model.state_dict())
    expected = model(torch.tensor(variant.data.test.inputs[None, :tags]), None).T
    torch.testing.assert_close(exported(words).float(), expected)

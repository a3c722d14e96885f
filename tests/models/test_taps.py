"""Delay lines, held to a plain implementation on nn.LSTM that shares no code with ours."""

import random

import pytest
import torch
from torch import nn

import dlstm
from dlstm import Architecture
from dlstm.spec.pattern import fill
from dlstm.spec.wiring import INPUT

FEATURES = 2
WIDTH = 3
LENGTHS = [6, 0, 1, 4]


def random_architecture(seed, kinds=".x"):
    rng = random.Random(seed)
    lookahead = rng.randint(0, 4)
    return Architecture(
        pattern=fill(rng.randint(1, 3), lambda *_: rng.choice(kinds)),
        width=WIDTH,
        lookahead=lookahead,
        inputs=rng.choice(["first", "first", "all"]),
        outputs=rng.choice(["last", "last", "all"]),
        input_taps=rng.choice([1, 1, 2, 4, 9]),
        output_taps=rng.choice([1, 2, lookahead + 1, lookahead + 2, 9]),
    )


def line(x, step, taps):
    """x[step - taps + 1] to x[step] side by side, with zeros where the list or tensor `x` has nothing."""
    return torch.cat([x[at] if 0 <= at < len(x) else torch.zeros_like(x[0]) for at in range(step - taps + 1, step + 1)])


def plain_outputs(net, architecture, x, h, c):
    """The outputs for one sequence (time, features) from the state (layers, width), by an nn.LSTM for each layer."""
    wiring = net.wiring
    history = []
    for step in range(len(x) + architecture.delay):
        sources = {INPUT: line(x, step, architecture.input_taps), **dict(enumerate(h))}
        h, c = list(h), list(c)
        for layer in range(architecture.layers):
            if step < wiring.hold[layer]:
                continue
            others = [span for span in wiring.spans_into(layer) if span.source != layer]
            weights = {
                "weight_ih_l0": torch.cat([net.weight[span.rows] for span in others]).T,
                "weight_hh_l0": net.block(layer + 1, layer + 1).T,
                "bias_ih_l0": net.bias[layer],
                "bias_hh_l0": torch.zeros(4 * WIDTH),
            }
            seen = torch.cat([sources[span.source] for span in others])
            arguments = (seen[None], (h[layer][None], c[layer][None]))
            weights = {name: each.contiguous() for name, each in weights.items()}
            _, ([h[layer]], [c[layer]]) = torch.func.functional_call(nn.LSTM(len(seen), WIDTH), weights, arguments)
        history.append(torch.cat(h) if architecture.outputs == "all" else h[-1])
    return torch.stack([line(history, t + architecture.delay, architecture.output_taps) for t in range(len(x))])


@pytest.mark.parametrize("seed", range(24))
def test_values_and_gradients_in_a_batch_equal_those_of_nn_lstm_on_each_sequence_alone(seed):
    torch.manual_seed(seed)
    architecture = random_architecture(seed)
    net = dlstm.build(architecture, FEATURES)
    x = torch.randn(len(LENGTHS), max(LENGTHS), FEATURES, requires_grad=True)
    h, c = state = torch.randn(2, architecture.layers, len(x), WIDTH, requires_grad=True)
    expected = torch.zeros(*x.shape[:2], architecture.output_size)
    for row, length in enumerate(LENGTHS):
        if length:
            expected[row, :length] = plain_outputs(net, architecture, x[row, :length], h[:, row], c[:, row])
    d_y = torch.randn_like(expected)
    expected_gradients = torch.autograd.grad(expected, [x, state, *net.parameters()], d_y)

    is_padding = torch.arange(x.shape[1]) >= torch.tensor(LENGTHS)[:, None]
    for backend in "numba", "onednn", "reference":
        ours = dlstm.build(architecture, FEATURES, backend)
        ours.load_state_dict(net.state_dict())
        actual = ours(x.masked_fill(is_padding[..., None], torch.nan), LENGTHS, state.unbind())
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(torch.autograd.grad(actual, [x, state, *ours.parameters()], d_y), expected_gradients)


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("family", ["stacked", "bidirectional"])
def test_a_baseline_with_input_taps_is_nn_lstm_on_the_inputs_side_by_side(family, layers):
    net = dlstm.build(Architecture(family, layers=layers, width=WIDTH, input_taps=3), FEATURES)
    lstm = nn.LSTM(3 * FEATURES, WIDTH, layers, bidirectional=family == "bidirectional")
    ours = []
    for direction in getattr(net, "directions", [net]):
        blocks = direction.weight.split([span.size for span in direction.wiring.spans])
        for layer, bias in enumerate(direction.bias):
            ours += [blocks[2 * layer].T, blocks[2 * layer + 1].T, bias, torch.zeros_like(bias)]
    lstm.load_state_dict(dict(zip(lstm.state_dict(), ours, strict=True)))
    x = torch.randn(2, 5, FEATURES)
    outputs = net(x, [5, 3])
    for row, length in enumerate([5, 3]):
        expected, _ = lstm(torch.stack([line(x[row], step, 3) for step in range(length)]))
        torch.testing.assert_close(outputs[row, :length], expected)
    assert not outputs[1, 3:].any()


@pytest.mark.parametrize("seed", range(20))
def test_an_output_depends_on_its_lookahead_and_on_nothing_later(seed):
    architecture = random_architecture(seed, ".xg")
    x = torch.randn(1, 9, FEATURES, requires_grad=True)
    [gradient] = torch.autograd.grad(dlstm.build(architecture, FEATURES)(x)[0, 2].sum(), x)
    assert gradient[0].any(dim=1).nonzero().max() == 2 + architecture.lookahead


@pytest.mark.parametrize("seed", range(20))
def test_a_stream_gives_the_outputs_of_a_batch_after_the_lookahead(seed):
    architecture = random_architecture(seed, ".xg")
    net = dlstm.build(architecture, FEATURES)
    x = torch.randn(2, 1 + seed % 7, FEATURES)
    stream = net.stream()
    buffer = torch.empty(2, FEATURES)  # a caller may use one tensor for every input
    answers = [stream.step(buffer.copy_(step)) for step in x.unbind(1)]
    assert [answer is None for answer in answers] == [step < architecture.lookahead for step in range(x.shape[1])]
    answers = answers[architecture.lookahead :] + stream.finish()
    torch.testing.assert_close(torch.stack(answers, dim=1), net(x))


@pytest.mark.parametrize("seed", range(6))
def test_the_newest_tap_is_the_output_without_taps_and_states_are_the_undelayed_ones(seed):
    tapped = random_architecture(seed, ".xg")
    net = dlstm.build(tapped, FEATURES)
    untapped = Architecture(**tapped.arguments() | {"family": "custom", "output_taps": 1})
    plain = dlstm.build(untapped, FEATURES)
    plain.load_state_dict(net.state_dict())
    x = torch.randn(2, 8, FEATURES)
    newest = net(x)[..., -plain.output_size :]
    torch.testing.assert_close(newest, plain(x))
    torch.testing.assert_close(net.states(x)[:, tapped.delay :, -1], newest[:, : 8 - tapped.delay, -WIDTH:])


@pytest.mark.parametrize("shape", [(0, 5), (2, 0)])
@pytest.mark.parametrize("lookahead", [0, 2])
def test_empty_batches_and_sequences_have_empty_outputs(shape, lookahead):
    net = dlstm.build(Architecture("skip", width=WIDTH, lookahead=lookahead, input_taps=2, output_taps=4), FEATURES)
    assert net(torch.zeros(*shape, FEATURES)).shape == (*shape, 4 * WIDTH)


def test_no_stack_equals_a_network_with_taps():
    with pytest.raises(dlstm.SpecError, match="no taps"):
        dlstm.unflatten(dlstm.build(Architecture("stacked", input_taps=2), FEATURES))

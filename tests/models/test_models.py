"""The networks against nn.LSTM, and what they refuse."""

import random

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import dlstm
from dlstm import Architecture, SpecError
from dlstm.spec.pattern import fill


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-13), (torch.float32, 3e-6)])
def test_a_flattened_stack_is_exact(seed, dtype, tolerance):
    rng = random.Random(seed)
    layers, width = rng.randint(1, 5), rng.randint(1, 19)
    lstm = nn.LSTM(3, width, layers, bias=seed % 4 > 0, batch_first=True, dtype=dtype)
    with torch.no_grad():
        for name, weight in lstm.named_parameters():
            if name.startswith("weight") and seed % 3 == 0:  # singular: rank 1, or 0
                weight.copy_(weight[:, :1] @ weight[:1] * rng.choice([0, 5]))
    x, state = torch.randn(4, 7, 3, dtype=dtype), tuple(torch.randn(2, layers, 4, width, dtype=dtype))
    net = dlstm.flatten(lstm)
    assert net.wiring.delay == layers - 1
    want = lstm(x, state)[0]
    torch.testing.assert_close(net(x, state=state), want, rtol=0, atol=tolerance)
    torch.testing.assert_close(dlstm.unflatten(net)(x, state)[0], want, rtol=0, atol=tolerance)


def test_the_hold_reaches_a_state_that_no_initial_state_could():
    """The counterexample to the paper's Lemma 1: layer 2's second unit ignores everything, yet must start at 0.2."""
    lstm = nn.LSTM(1, 2, 2, bias=False, batch_first=True).double()
    with torch.no_grad():
        lstm.weight_ih_l1.zero_()
        lstm.weight_hh_l1.copy_(torch.tensor([[1.0, 0.0], [0.0, 0.0]]).repeat(4, 1))
    h0 = torch.tensor([[[0.0, 0.0]], [[0.5, 0.2]]]).double()
    x, state = torch.randn(1, 4, 1).double(), (h0, h0 * 0.1)

    # Without a hold, layer 2 takes one step too many. Whatever that step starts from, its second unit ends with
    # h = tanh(c) / 2, which the wanted state does not satisfy.
    starts = tuple(3 * torch.randn(2, 2, 500, 2).double())
    _, (h, c) = lstm(torch.randn(500, 1, 1).double(), starts)
    torch.testing.assert_close(h[1, :, 1], c[1, :, 1].tanh() / 2)
    assert abs(state[0][1, 0, 1] - state[1][1, 0, 1].tanh() / 2) > 0.1

    net = dlstm.flatten(lstm)
    torch.testing.assert_close(net(x, state=state), lstm(x, state)[0], rtol=0, atol=1e-15)
    net.load_state_dict(net.state_dict() | {"hold": torch.tensor([0, 0])})
    assert (net(x, state=state) - lstm(x, state)[0]).abs().max() > 1e-3


def test_the_hold_stays_when_a_block_is_zeroed():
    stack = dlstm.build(Architecture("constrained", width=4, delay=2), 2)
    skip = dlstm.build(Architecture("skip", width=4, delay=2), 2)
    with torch.no_grad():
        skip.bias.copy_(stack.bias)
        skip.weight[:2] = stack.weight[:2]
        skip.block(3, 1).zero_()
        for target, source in (1, 1), (2, 1), (2, 2), (3, 2), (3, 3):
            skip.block(target, source).copy_(stack.block(target, source))
    x = torch.randn(2, 5, 2)
    assert skip.hold.tolist() == [0, 1, 1]
    assert not torch.allclose(skip(x), stack(x), atol=1e-4)
    skip.load_state_dict({"hold": stack.hold}, strict=False)
    torch.testing.assert_close(skip(x), stack(x))


def test_an_unconstrained_network_is_nn_lstm_read_late():
    lstm, x = nn.LSTM(3, 11, batch_first=True), torch.randn(2, 6, 3)
    net = dlstm.build(Architecture("unconstrained", width=11, delay=4), 3)
    net.load_state_dict(dlstm.flatten(lstm).state_dict())
    torch.testing.assert_close(net(x), lstm(torch.cat([x, torch.zeros(2, 4, 3)], dim=1))[0][:, 4:])


def test_the_bidirectional_baseline_is_packed_nn_lstm():
    lstm = nn.LSTM(3, 5, 2, batch_first=True, bidirectional=True)
    net = dlstm.build(Architecture("bidirectional", layers=2, width=5), 3)
    with torch.no_grad():
        for direction, (from_x, from_h, *biases) in zip(net.directions, lstm.all_weights, strict=True):
            direction.weight.copy_(torch.cat([from_x, from_h], dim=1).T)
            direction.bias.copy_(sum(biases))
    x, lengths, state = torch.randn(4, 6, 3), torch.tensor([2, 6, 1, 4]), tuple(torch.randn(2, 4, 4, 5))
    packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    torch.testing.assert_close(net(x, lengths, state), pad_packed_sequence(lstm(packed, state)[0], True)[0])


@pytest.mark.parametrize("logit", [-40.0, 0.0, 40.0])
def test_a_gate_scales_its_whole_block(logit):
    gated, plain = (dlstm.build(Architecture(pattern=each, width=4), 2) for each in ("xg/xx", "xx/xx"))
    plain.load_state_dict(gated.state_dict(), strict=False)
    with torch.no_grad():
        gated.gate_weight.zero_()[-1] = logit
        plain.block(1, 2).mul_(torch.tensor(logit).sigmoid())
    x = torch.randn(3, 8, 2)
    torch.testing.assert_close(gated(x), plain(x))


def test_the_back_end_follows_the_type():
    net = dlstm.build(Architecture("skip"), 2)
    assert (net.backend, net.double().backend) == ("numba", "reference")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.zeros(2, 5, 4),), r"x.shape = \(2, 5, 4\): use \(batch, time, 3\)"),
        ((torch.zeros(2, 5, 3).double(),), "x = 'torch.float64 on cpu'"),
        ((torch.zeros(2, 5, 3), [6, 1]), "lengths from 0 to the 5 steps"),
        ((torch.zeros(2, 5, 3), [-1, 1]), "lengths from 0"),
        ((torch.zeros(2, 5, 3), [1]), "each of the 2 sequences"),
        ((torch.zeros(2, 5, 3), None, (torch.zeros(3, 1, 4),) * 2), r"each shaped \(3, 2, 4\)"),
    ],
)
def test_bad_arguments_never_reach_the_kernel(arguments, message):
    with pytest.raises(SpecError, match=message):
        dlstm.build(Architecture("skip", width=4), 3)(*arguments)


def test_what_cannot_be_flattened_or_unflattened():
    for options in {"bidirectional": True}, {"proj_size": 1}, {"dropout": 0.5}:
        with pytest.raises(SpecError, match=next(iter(options))):
            dlstm.flatten(nn.LSTM(2, 3, 2, **options))
    for architecture in Architecture("skip"), Architecture("constrained", lookahead=1):
        with pytest.raises(SpecError, match="no stack equals it"):
            dlstm.unflatten(dlstm.build(architecture, 2))


def test_a_second_derivative_is_refused_rather_than_wrong():
    net = dlstm.build(Architecture("stacked", width=2), 1)
    with pytest.raises(dlstm.DlstmError, match="reference"):
        torch.autograd.grad(net(torch.ones(1, 2, 1)).sum(), net.weight, create_graph=True)


@pytest.mark.parametrize("seed", range(20))
def test_a_stream_gives_the_batch_result_exactly_lookahead_steps_late(seed):
    rng = random.Random(seed)
    ends = {"inputs": rng.choice(["first", "first", "all"]), "outputs": rng.choice(["last", "last", "all"])}
    pattern = fill(rng.randint(1, 5), lambda *_: rng.choice("...xg"))
    architecture = Architecture(pattern=pattern, width=5, lookahead=rng.randint(0, 4), **ends)
    net, x = dlstm.build(architecture, 3), torch.randn(2, rng.randint(1, 9), 3)
    stream = net.stream()
    answers = [stream.step(x_t) for x_t in x.unbind(1)]
    assert [answer is None for answer in answers] == [t < architecture.lookahead for t in range(x.shape[1])]
    torch.testing.assert_close(torch.stack(answers[architecture.lookahead :] + stream.finish(), dim=1), net(x))

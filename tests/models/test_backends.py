"""The contract suite: every back end against the reference in float64, in values and gradients."""

import copy
import random

import pytest
import torch

import dlstm
from dlstm.kernels.threads import in_parallel
from dlstm.models.backends import BACKENDS
from dlstm.spec.architecture import FAMILIES
from dlstm.spec.pattern import fill

ON_GPU = torch.cuda.is_available()


@pytest.fixture(
    params=[
        pytest.param(name, marks=[pytest.mark.slow] if name == "triton" else [])
        for name in BACKENDS
        if name != "onednn"  # the same code as cudnn
    ]
)
def backend(request):
    """Without a GPU, Triton runs in its interpreter and cuDNN's code on oneDNN."""
    if request.param == "triton":
        pytest.importorskip("triton")
    torch.backends.cudnn.allow_tf32 = False
    return request.param


class Under(torch.nn.Module):
    """A network on its back end's device, that takes and returns tensors on the CPU."""

    def __init__(self, architecture, input_size, backend):
        super().__init__()
        if backend == "cudnn" and "g" in (architecture.pattern or ""):  # it has no gates: fill those blocks instead
            filled = {"family": "custom", "pattern": architecture.pattern.replace("g", "x")}
            architecture = dlstm.Architecture(**architecture.arguments() | filled)
        self.architecture, self.device = architecture, "cuda" if ON_GPU and backend in ("triton", "cudnn") else "cpu"
        self.net = dlstm.build(architecture, input_size, backend).to(self.device)

    def forward(self, x, lengths=None, state=None):
        return self.net(x.to(self.device), lengths, state and tuple(part.to(self.device) for part in state)).cpu()


def spare_the_interpreter(backend):
    if backend == "triton" and not ON_GPU:
        pytest.skip("too slow in Triton's interpreter")


def random_architecture(rng):
    layers = rng.randint(1, 5)
    return dlstm.Architecture(
        pattern=fill(layers, lambda *_: rng.choice("..xg")),
        width=rng.choice([1, 2, 3, 7, 16, 17, 21, 33]),
        lookahead=rng.choice([0, 0, 1, 2, 6]),
        inputs=rng.choice(["first", "first", "all"]),
        outputs=rng.choice(["last", "last", "all"]),
    )


def results_of(net, x, lengths, state, d_y, x_grad):
    like = next(net.parameters()).dtype
    x = x.to(like, copy=True).requires_grad_(x_grad)
    state = state and tuple(part.to(like, copy=True).requires_grad_() for part in state)
    y = net(x, lengths, state)
    leaves = [*net.parameters(), *(state or ()), *[x] * x_grad]
    return [y, *torch.autograd.grad(y, leaves, d_y.to(like), materialize_grads=True)]


def check(backend, architecture, input_size, batch, time, lengths=None, with_state=False, x_grad=True):
    net = Under(architecture, input_size, backend)
    truth = dlstm.build(net.architecture, input_size, "reference").double()
    truth.load_state_dict(net.net.state_dict())
    x, d_y = torch.randn(batch, time, input_size), torch.randn(batch, time, architecture.output_size)
    directions = 2 if architecture.family == "bidirectional" else 1
    shape = (directions * architecture.layers, batch, architecture.width)
    state = (torch.randn(shape), torch.randn(shape)) if with_state else None

    got, want = (results_of(each, x, lengths, state, d_y, x_grad) for each in (net, truth))
    for ours, theirs in zip(got, want, strict=True):
        scale = max(1.0, theirs.detach().abs().max().item())
        torch.testing.assert_close(ours.cpu().double(), theirs, rtol=0, atol=1e-5 * scale)
    with torch.no_grad():
        torch.testing.assert_close(net(x, lengths, state), got[0], rtol=0, atol=2e-6)


@pytest.mark.parametrize("seed", range(80))
def test_random_patterns(backend, seed):
    if seed >= 11:
        spare_the_interpreter(backend)
    rng = random.Random(seed)
    batch, time = rng.choice([1, 1, 2, 7, 13]), rng.randint(1, 9)
    lengths = [rng.choice([0, 1, rng.randint(0, time), time]) for _ in range(batch)] if seed % 3 else None
    architecture, input_size = random_architecture(rng), rng.choice([1, 3, 16, 19])
    check(backend, architecture, input_size, batch, time, lengths, rng.random() < 0.6, rng.random() < 0.6)


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "custom"])
def test_families_on_short_sequences(backend, family):
    timing = {} if family in ("stacked", "bidirectional") else {"delay": 4}
    architecture = dlstm.Architecture(family, layers=3, width=5, **timing)
    check(backend, architecture, 3, 6, 7, [0, 1, 3, 7, 2, 7], with_state=True)


def test_delay_lines(backend):
    architecture = dlstm.Architecture("gated-feedback", layers=2, width=3, lookahead=1, input_taps=2, output_taps=4)
    check(backend, architecture, 2, 3, 2, [2, 0, 1], with_state=True)


@pytest.mark.parametrize(
    ("description", "input_size", "batch", "time"),
    [
        ({"family": "gated-feedback", "width": 9, "lookahead": 1}, 5, 211, 6),
        ({"family": "unconstrained", "width": 139, "delay": 1}, 420, 5, 4),
        ({"family": "skip", "width": 6}, 2, 1, 450),
        ({"family": "gated-feedback", "layers": 2, "width": 101}, 2, 3, 3),
        ({"family": "skip", "width": 67}, 2, 18, 2),
    ],
    ids=["many sequences", "wide", "long", "spread and gated", "spread"],
)
def test_sizes_that_cross_the_kernels_blocks(backend, description, input_size, batch, time):
    if batch * time > 400:
        spare_the_interpreter(backend)
    lengths = torch.randint(max(time - 3, 1), time + 1, (batch,))
    check(backend, dlstm.Architecture(**description), input_size, batch, time, lengths, with_state=True)


def test_several_threads(backend):
    spare_the_interpreter(backend)
    torch.set_num_threads(3)
    lengths = torch.randint(10, 21, (50,))
    check(backend, dlstm.Architecture("gated-feedback", width=70), 4, 50, 20, lengths, with_state=True)


def test_a_large_dense_network_leaves_numba_on_several_threads():
    large, gated = (dlstm.build(dlstm.Architecture(pattern=each, width=512, delay=2), 3) for each in ("xx/xx", "xg/xx"))
    x = torch.randn(2, 5, 3)
    backend, alone = large.backend, large(x, [5, 2])
    torch.set_num_threads(2)
    assert (backend, large.backend, gated.backend) == ("numba", "onednn", "numba")
    torch.testing.assert_close(large(x, [5, 2]), alone)


def test_threads_return_results_in_order_and_raise_errors():
    torch.set_num_threads(2)
    assert in_parallel(lambda share: share * 2, range(7)) == [0, 2, 4, 6, 8, 10, 12]
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda share: 1 / share, [1, 0, 1])


@pytest.mark.parametrize(("batch", "time"), [(0, 4), (3, 0)])
def test_empty_input(backend, batch, time):
    net = Under(dlstm.Architecture("skip", width=4, delay=3), 2, backend)
    assert net(torch.zeros(batch, time, 2)).shape == (batch, time, 4)


@pytest.mark.parametrize("family", ["gated-feedback", "bidirectional"])
def test_a_sequence_is_the_same_alone_and_in_any_batch(backend, family):
    timing = {"lookahead": 3} if family != "bidirectional" else {}
    net = Under(dlstm.Architecture(family, layers=2, width=6, **timing), 3, backend)
    x, lengths = torch.randn(4, 8, 3), [8, 2, 5, 1]
    for row, length in enumerate(lengths):
        x[row, length:] = torch.nan
    y = net(x, lengths)
    y.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in net.parameters())
    for row, length in enumerate(lengths):
        torch.testing.assert_close(y[row, :length], net(x[None, row, :length])[0])
        assert not y[row, length:].any()


@pytest.mark.parametrize("seed", range(25))
def test_an_output_depends_on_its_lookahead_and_on_nothing_later(backend, seed):
    if seed >= 4:
        spare_the_interpreter(backend)
    architecture = random_architecture(random.Random(seed))
    x = torch.randn(1, 12, 2, requires_grad=True)
    Under(architecture, 2, backend)(x)[0, 3].sum().backward()
    assert x.grad[0].abs().sum(dim=1).nonzero().max() == 3 + architecture.lookahead


def test_backward_can_run_twice(backend):
    net = Under(dlstm.Architecture("gated-feedback", width=5), 2, backend)
    loss = net(torch.randn(3, 6, 2)).square().sum()
    first, second = (torch.autograd.grad(loss, net.net.weight, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)


def test_strided_input_and_a_copied_network(backend):
    net = Under(dlstm.Architecture("feedback", width=5), 3, backend)
    x = torch.randn(6, 4, 6).transpose(0, 1)[..., ::2]
    torch.testing.assert_close(copy.deepcopy(net)(x), net(x.contiguous()))


def test_nan_reaches_the_output_of_its_own_sequence_only(backend):
    x = torch.randn(2, 5, 3)
    x[0, 2, 1] = torch.nan
    y = Under(dlstm.Architecture("stacked", width=5), 3, backend)(x)
    assert y.isnan().any(dim=2).tolist() == [[False, False, True, True, True], [False] * 5]


@pytest.mark.filterwarnings("ignore:overflow encountered in exp")  # in Triton's interpreter
def test_activations_are_accurate_over_their_whole_range(backend):
    net = Under(dlstm.Architecture("stacked", width=1), 1, backend)
    with torch.no_grad():
        net.net.weight.fill_(1)
        net.net.bias.zero_()
    z = torch.cat([torch.linspace(-25, 25, 2001), torch.tensor([-1e30, 1e30])]).double()
    want = z.sigmoid() * (z.sigmoid() * z.tanh()).tanh()
    torch.testing.assert_close(net(z.float().view(-1, 1, 1)).flatten().double(), want, rtol=0, atol=6e-7)


@pytest.mark.parametrize("family", ["unconstrained", "constrained", "gated-feedback"])
def test_every_layers_states(backend, family):
    under = Under(dlstm.Architecture(family, layers=3, width=5, lookahead=1), 2, backend)
    truth, x = dlstm.build(under.architecture, 2, "reference"), torch.randn(2, 4, 2)
    truth.load_state_dict(under.net.state_dict())
    with torch.no_grad():
        for steps, lengths in (4, [4, 1]), (1, None):  # the last layers may still be held at the end
            got = under.net.states(x[:, :steps].to(under.device), lengths).cpu()
            torch.testing.assert_close(got, truth.states(x[:, :steps], lengths))

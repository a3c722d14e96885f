import random

import pytest
import torch

import dlstm
from dlstm import Architecture, SpecError
from dlstm.spec.pattern import fill


@pytest.mark.parametrize(
    ("family", "pattern", "inputs", "outputs", "lookahead"),
    [
        ("constrained", "x../xx./.xx", "first", "last", 2),
        ("skip", "x../xx./xxx", "first", "last", 3),
        ("feedback", "xxx/xxx/.xx", "first", "last", 2),
        ("gated-feedback", "xgg/xxg/.xx", "first", "last", 2),
        ("unconstrained", "xxx/xxx/xxx", "all", "all", 4),
    ],
)
def test_families(family, pattern, inputs, outputs, lookahead):
    made = Architecture(family, layers=3, width=8, delay=4)
    assert (made.pattern, made.inputs, made.outputs, made.lookahead) == (pattern, inputs, outputs, lookahead)
    assert made.name == f"{family}-3x8-d4"
    assert made == Architecture(family, layers=3, width=8, lookahead=lookahead)
    assert made == Architecture("custom", pattern=pattern, width=8, delay=4, inputs=inputs, outputs=outputs)
    assert Architecture(family, layers=3).lookahead == 0


def test_baselines():
    assert Architecture("stacked", layers=3).lookahead == 0
    assert Architecture("bidirectional").lookahead is None


def test_one_network_has_one_name_and_one_name_one_network():
    assert Architecture("skip", layers=2) == Architecture("constrained", layers=2)
    assert Architecture("feedback", layers=1) == Architecture("unconstrained")
    rng = random.Random(0)
    made = {
        Architecture(
            pattern=fill(rng.randint(1, 3), lambda *_: rng.choice(".xg")),
            lookahead=rng.randint(0, 2),
            inputs=rng.choice(["first", "all"]),
            outputs=rng.choice(["last", "all"]),
        )
        for _ in range(2000)
    }
    assert len({each.name for each in made}) == len({each.wirings(3) for each in made}) == len(made) > 200
    assert all(Architecture(**each.arguments()) == each for each in made)


def test_typed_variations_mean_the_same():
    assert Architecture("Gated_Feedback", inputs="FIRST") == Architecture(pattern=" XGG / XXG / .XX ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"family": "constrained", "layers": 4, "delay": 1}, r"delay = 1: .*-2.* at least 3"),
        ({"family": "skip", "lookahead": -1}, "lookahead = -1: .*0 or more"),
        ({"family": "skip", "lookahead": 1, "delay": 2}, "not both"),
        ({"family": "skipp"}, "family = 'skipp': .*Did you mean 'skip'"),
        ({"pattern": "x../xx/.xx"}, "row 2 has 2 blocks"),
        ({"pattern": "x./.x"}, "must be 'x', as in x./xx"),
        ({"pattern": "xo/xx"}, "'o' is not a kind of block"),
        ({"pattern": "x./xx", "layers": 3}, "layers = 3: the pattern"),
        ({"family": "skip", "pattern": "xx/xx"}, "not the skip pattern"),
        ({"family": "custom"}, "pattern: is missing"),
        ({"family": "stacked", "delay": 2}, "delay = 2: the stacked baseline takes no delay"),
        ({"family": "skip", "width": 0}, "width = 0: use a whole number"),
        ({"family": "skip", "width": True}, "width = True"),
        ({"family": "skip", "layers": 2.5}, "layers = 2.5"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(SpecError, match=message):
        Architecture(**arguments)


@pytest.mark.parametrize("family", ["constrained", "skip", "gated-feedback", "unconstrained", "bidirectional"])
def test_the_count_is_of_the_modules_parameters_and_all_are_live(family):
    architecture = Architecture(family, layers=3, width=5)
    net = dlstm.build(architecture, 7)
    net(torch.randn(3, 9, 7)).square().sum().backward()
    live = sum(int(parameter.grad.count_nonzero()) for parameter in net.parameters())
    assert live == sum(parameter.numel() for parameter in net.parameters()) == architecture.parameter_count(7)


@pytest.mark.parametrize("bidirectional", [False, True])
def test_the_count_is_that_of_nn_lstm_with_one_bias(bidirectional):
    lstm = torch.nn.LSTM(7, 5, 3, bidirectional=bidirectional)
    count = sum(parameter.numel() for name, parameter in lstm.named_parameters() if "bias_hh" not in name)
    assert Architecture("bidirectional" if bidirectional else "stacked", layers=3, width=5).parameter_count(7) == count


@pytest.mark.parametrize("budget", [1, 90, 1000, 7777, 40_000])
@pytest.mark.parametrize("family", ["unconstrained", "gated-feedback", "bidirectional"])
def test_a_fitted_width_is_the_nearest(family, budget):
    def distance(width):
        return abs(Architecture(family, width=width).parameter_count(3, 2) - budget)

    assert distance(Architecture(family).fitted(budget, 3, 2).width) == min(map(distance, range(1, 120)))


@pytest.mark.parametrize(
    ("described", "name"),
    [
        ({"family": "tapped", "lookahead": 4}, "tapped-1x64-d4"),
        ({"family": "skip", "layers": 1, "delay": 4, "output_taps": 5}, "tapped-1x64-d4"),
        ({"family": "tapped", "delay": 4, "input_taps": 3}, "tapped-1x64-d4-input_taps:3"),
        ({"family": "tapped"}, "unconstrained-1x64-d0"),
        ({"family": "tapped", "layers": 2, "lookahead": 4}, "unconstrained-2x64-d4-output_taps:5"),
        ({"family": "unconstrained", "delay": 4, "output_taps": 6}, "unconstrained-1x64-d4-output_taps:6"),
        ({"family": "skip", "input_taps": 2, "output_taps": 3}, "skip-3x64-d1-input_taps:2-output_taps:3"),
        ({"family": "skip", "input_taps": 1, "output_taps": 1}, "skip-3x64-d1"),
        ({"family": "bidirectional", "input_taps": 2}, "bidirectional-1x64-input_taps:2"),
    ],
)
def test_a_network_with_taps_has_one_name(described, name):
    architecture = Architecture(**described)
    assert architecture.name == name
    assert Architecture(**architecture.arguments()) == architecture
    if architecture.pattern:
        assert architecture.rewired(architecture.pattern) == architecture


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ({"family": "tapped", "lookahead": 4, "output_taps": 3}, "has 5 output taps"),
        ({"family": "stacked", "output_taps": 2}, "takes no output_taps"),
        ({"family": "skip", "input_taps": 0}, "input_taps"),
    ],
)
def test_impossible_taps_are_refused(described, message):
    with pytest.raises(SpecError, match=message):
        Architecture(**described)

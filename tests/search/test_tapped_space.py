"""Searches over delay lines."""

import pytest

from dlstm import SpecError
from dlstm.runner.replay import _readout_size
from dlstm.search.features import FeatureEncoder
from dlstm.search.replay import Recording
from dlstm.spec.architecture import Architecture
from search.made_up import record, run_search, space_of


def test_each_family_takes_the_taps_that_it_can_have():
    search = {"family": ["stacked", "tapped", "unconstrained"], "width": 4, "lookahead": 2}
    space = space_of(search | {"input_taps": [1, 2], "output_taps": [1, 2]})
    names = [candidate.architecture.name for candidate in space.all_candidates()]
    assert len(names) == space.point_count
    assert set(names) == {
        *("stacked-1x4", "stacked-1x4-input_taps:2", "tapped-1x4-d2", "tapped-1x4-d2-input_taps:2"),
        *("unconstrained-1x4-d2", "unconstrained-1x4-d2-output_taps:2"),
        *("unconstrained-1x4-d2-input_taps:2", "unconstrained-1x4-d2-input_taps:2-output_taps:2"),
    }


def test_output_taps_that_no_family_would_take_are_refused():
    with pytest.raises(SpecError, match="Add unconstrained"):
        space_of({"family": "tapped", "output_taps": [1, 2]})
    assert space_of({"family": ["tapped", "unconstrained"], "output_taps": [1, 2]}).point_count == 3


def test_the_forecast_tells_networks_apart_by_their_taps():
    space = space_of({"family": ["tapped", "unconstrained"], "lookahead": [1, 4], "input_taps": [1, 2, 8]})
    encoder = FeatureEncoder(space)
    assert len({tuple(encoder.encode(candidate).numeric) for candidate in space.all_candidates()}) == 12


def test_a_search_finds_the_taps_that_help():
    def recording(config):
        taps = config.architecture.taps
        floor = abs(taps.input - 4) / 8 + abs(taps.output - 7) / 8
        return Recording("complete", [floor + 1 / epoch for epoch in range(1, 21)], 1)

    taps = {"min": 1, "max": 12}
    space = space_of({"family": "unconstrained", "width": 4, "lookahead": 6, "input_taps": taps, "output_taps": taps})
    trials = run_search(space, record(space, recording), trials=36)  # a quarter of the space
    assert ((4, 7), "complete") in [(config.architecture.taps, status) for config, status, _ in trials]


@pytest.mark.parametrize("outputs", [1, 8, 9, 65])
def test_a_replay_recovers_the_size_of_either_read_out(outputs):
    architecture = Architecture("tapped", lookahead=4, input_taps=2)
    sizes = {"params": architecture.parameter_count(3, outputs), "flops": architecture.flops(3, outputs)}
    assert _readout_size(vars(architecture) | sizes | {"input_size": 3}) == outputs

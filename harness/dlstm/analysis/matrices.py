"""A trial's recurrent matrix, and whether a full one has learned to work as a stack of layers.

A stack's matrix has weights only in a band: the blocks on the diagonal, and those just below it. The units of a full
matrix have no order of their own, so they are first sorted by their lag: the steps that an input takes to reach them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlstm.results.reader import Results, architecture_of

UNIT_GROUPS = 4  # the sorted units are cut into this many equal groups, as if those were layers
_IN_BAND = np.eye(UNIT_GROUPS) + np.eye(UNIT_GROUPS, k=-1)
_SHUFFLES = 400


class BandTest(NamedTuple):
    """How much of one matrix lies in the band, beside how much does so by chance."""

    share: float  # of the squared weights between different units; 1 in a stack
    shuffled: float  # the mean share over random orders of the units
    p_value: float
    matrix: NDArray[Any]  # (target, source), with the units sorted by lag


def recurrent_strengths(results: Results, trial: int, row: Mapping[str, Any]) -> NDArray[Any]:
    """Return the RMS of the four gates' weights as (target unit, source unit), with NaN in empty blocks.

    `row` describes the trial's architecture, which must not be a Bi-LSTM. The weights are read without torch.
    """
    [wiring] = architecture_of(row).wirings(row["input_size"])
    width = row["width"]
    with results.weights_reader(trial, "numpy") as file:
        weight = file.get_tensor("network.weight")
    strengths = np.full((wiring.layers, width, wiring.layers, width), np.nan, np.float32)
    for block in wiring.blocks:
        by_gate = weight[block.rows].reshape(width, 4, width)  # (source, gate, target)
        strengths[block.target, :, block.source] = np.sqrt(np.square(by_gate).mean(1)).T
    return strengths.reshape(wiring.layers * width, -1)


def band_test(strengths: NDArray[Any], lags: Sequence[float | None]) -> BandTest:
    """Return a permutation test for a band in a (target, source) matrix, whose units have these lags."""
    squares = np.square(strengths, dtype=np.float64)
    np.fill_diagonal(squares, 0)  # a unit's weight on itself is in the band under any order
    by_lag = np.array(lags, float).argsort(kind="stable")
    generator = np.random.default_rng(0)
    share = _share_in_band(squares, by_lag)
    shuffled = np.array([_share_in_band(squares, generator.permutation(by_lag)) for _ in range(_SHUFFLES)])
    p_value = (1 + (shuffled >= share).sum()) / (1 + _SHUFFLES)
    return BandTest(share, float(shuffled.mean()), float(p_value), strengths[np.ix_(by_lag, by_lag)])


def band_sentence(tests: Sequence[BandTest]) -> str:
    """Return what the tests of one configuration's seeds show. It continues a sentence."""
    share = np.mean([test.share for test in tests])
    shuffled = np.mean([test.shuffled for test in tests])
    significant = sum(test.p_value < 0.05 for test in tests)
    if 2 * significant <= len(tests):
        verdict = "no stack-like band has emerged"
    elif share > (shuffled + 1) / 2:  # nearer to a stack than to chance
        verdict = "a stack-like band has emerged"
    else:
        verdict = "a faint stack-like band has emerged"
    return (
        f"{verdict}. With the units in order of lag, the band holds {share:.0%} of the squared weights, against "
        f"{shuffled:.0%} in a random order and 100% in a stack; {significant} of {len(tests)} seeds beat the random "
        "orders at p < 0.05."
    )


def _share_in_band(squares: NDArray[Any], order: NDArray[Any]) -> float:
    """Return the share of the squared weights that is in the band when the units stand in this order."""
    total = squares.sum()
    if total == 0:
        return 0.0
    group_of_unit = order.argsort() * UNIT_GROUPS // len(order)
    membership = np.eye(UNIT_GROUPS)[group_of_unit]  # (unit, group)
    between_groups = membership.T @ squares @ membership
    return float((between_groups * _IN_BAND).sum() / total)

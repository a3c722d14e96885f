"""Whether a full recurrent matrix has learned to be a stack, once its units are in the order of their lags."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

GROUPS = 4
_SHUFFLES = 400
_IN_BAND = np.eye(GROUPS) + np.eye(GROUPS, k=-1)


class Band(NamedTuple):
    """The share of the squared weights between units that is on the diagonal and subdiagonal. A stack has all of it."""

    share: float
    shuffled: float  # the mean over random orders of the units
    p_value: float
    matrix: NDArray[Any]  # (target, source), with the units in order


def band_of(strengths: NDArray[Any], lags: Sequence[float | None]) -> Band:
    """`strengths` is (target, source). The units are cut into equal groups, as if those were layers."""
    energy = np.square(strengths, dtype=np.float64)
    np.fill_diagonal(energy, 0)  # a unit's weight on itself is in the band under any order
    members = np.eye(GROUPS)[np.arange(len(energy)) * GROUPS // len(energy)]

    def share(order: NDArray[Any]) -> float:
        groups = members[order.argsort()]
        return float((groups.T @ energy @ groups * _IN_BAND).sum() / (energy.sum() or 1))

    order, generator = np.array(lags, float).argsort(kind="stable"), np.random.default_rng(0)
    controls = np.array([share(generator.permutation(order)) for _ in range(_SHUFFLES)])
    found = share(order)
    p_value = (1 + (controls >= found).sum()) / (1 + _SHUFFLES)
    return Band(found, float(controls.mean()), float(p_value), strengths[np.ix_(order, order)])


def band_in_words(bands: Sequence[Band]) -> str:
    """Over the seeds of one configuration."""
    share, shuffled = (np.mean([getattr(band, name) for band in bands]) for name in ("share", "shuffled"))
    clear = sum(band.p_value < 0.05 for band in bands)
    verdict = "no stack-like band has emerged"
    if 2 * clear > len(bands):
        verdict = f"a {'' if share > (shuffled + 1) / 2 else 'faint '}stack-like band has emerged"
    return (
        f"{verdict}. With the units in order of lag it holds {share:.0%} of the squared weights, against {shuffled:.0%}"
        f" shuffled and 100% in a stack; {clear} of {len(bands)} seeds beat the shuffles at p < 0.05."
    )

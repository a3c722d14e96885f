"""A configuration's features, and the two kernels that say how alike two configurations are expected to score.

With m the Matern 3/2 correlation, and r_j the distance between two configurations in numeric feature j:

    d       = sum over j of w_j * (1 - m(r_j / 0.5))  +  sum of w_j over the categorical features that differ
    k_level = constant - d + 0.5 * exp(-d)
    k_drift = sum over j of v_j * m(r_j / 0.04)  +  0.08 * k_level

But for exp(-d), both are sums over the features. So one trial tells about every configuration that shares a feature
with it. The weights w and v are the variances below, and `posterior.py` says how the kernels are used.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dlstm.search.space import Candidate, Space
from dlstm.spec.pattern import EMPTY

Array: TypeAlias = NDArray[np.float64]

# The variance of the level that each feature explains. The lookahead, size, taps and training options have 1 each.
_SHAPE_VARIANCE = 0.5  # the number of layers, `inputs` and `outputs`, each
_BLOCK_VARIANCE = 0.04
_INTERACTION_VARIANCE = 0.5
_LEVEL_LENGTH_SCALE = 0.5

# The same for the drift. Starting slowly and ending well is mostly up to the lookahead, and only near values are alike.
_LOOKAHEAD_DRIFT_VARIANCE = 0.9
_SETTING_DRIFT_VARIANCE = 0.35  # the size, each line's taps and each training option
_DRIFT_SHARE_OF_LEVEL = 0.08
_DRIFT_LENGTH_SCALE = 0.04

_UNBOUNDED_LOOKAHEAD = 1.25  # a Bi-LSTM's, where the others lie from 0 to 1


class Features(NamedTuple):
    """A configuration as the kernels see it."""

    numeric: Sequence[float]  # each from 0 to 1: the lookahead, the size and training options, any taps, the layers
    categorical: bytes  # a letter each: `inputs`, `outputs`, and then every block


class Covariances(NamedTuple):
    """The values of both kernels, with a row for each of some configurations and a column for each of some others."""

    level: Array  # of their objective values throughout training
    drift: Array  # of how those values move between the first epochs and the last


class FeatureEncoder:
    """Turns the candidates of one space into features."""

    def __init__(self, space: Space) -> None:
        extremes = space.search.extremes
        if "lookahead" in space.search.dimensions:
            lookaheads = space.search.dimensions["lookahead"].values
        else:
            longest = max(architecture.lookahead or 0 for architecture in extremes)
            lookaheads = (0, max(longest, 1))
        self._lookaheads = np.array(lookaheads, float)
        self._scaled_lookaheads = np.linspace(0, 1, len(lookaheads))
        self._least_layers = min(architecture.layers for architecture in extremes)
        self._most_layers = max(architecture.layers for architecture in extremes)
        self._settings = [dimension for dimension in space.settings if len(dimension.values) > 1]
        most_taps = {field: max(getattr(each, field) for each in extremes) for field in ("input_taps", "output_taps")}
        self._most_taps = {field: most for field, most in most_taps.items() if most > 1}

    def encode(self, candidate: Candidate) -> Features:
        """The features of a candidate. A searched number counts by its place among its values; taps, by their log."""
        architecture = candidate.architecture
        if architecture.lookahead is None:
            lookahead = _UNBOUNDED_LOOKAHEAD
        else:
            lookahead = float(np.interp(architecture.lookahead, self._lookaheads, self._scaled_lookaheads))
        settings = [each.index(candidate.point[each]) / (len(each.values) - 1) for each in self._settings]
        taps = [math.log(getattr(architecture, field), most) for field, most in self._most_taps.items()]
        layers = (architecture.layers - self._least_layers) / max(self._most_layers - self._least_layers, 1)

        ends = str(architecture.inputs)[0] + str(architecture.outputs)[0]
        # Every pattern is padded to the largest, so that a block has the same place in all.
        rows = [row.ljust(self._most_layers, EMPTY) for row in (architecture.pattern or "").split("/")]
        blocks = "".join(rows).ljust(self._most_layers**2, EMPTY)
        return Features([lookahead, *settings, *taps, layers], (ends + blocks).encode())


def covariances(some: Sequence[Features], others: Sequence[Features]) -> Covariances:
    """k_level and k_drift between each of `some` and each of `others`."""
    numeric, categorical = _as_arrays(some)
    other_numeric, other_categorical = _as_arrays(others)
    apart = np.abs(numeric[:, :, None] - other_numeric[:, None])  # (features, some, others)
    differs = categorical[:, :, None] != other_categorical[:, None]

    unlike = 1 - _matern(apart / _LEVEL_LENGTH_SCALE)
    unlike_shape = unlike[-1] + differs[:2].sum(0)
    distance = unlike[:-1].sum(0) + _SHAPE_VARIANCE * unlike_shape + _BLOCK_VARIANCE * differs[2:].sum(0)
    constant = len(numeric) + 2 * _SHAPE_VARIANCE + _BLOCK_VARIANCE * len(categorical)
    level = constant - distance + _INTERACTION_VARIANCE * np.exp(-distance)

    near = _matern(apart[:-1] / _DRIFT_LENGTH_SCALE)
    own_drift = _LOOKAHEAD_DRIFT_VARIANCE * near[0] + _SETTING_DRIFT_VARIANCE * near[1:].sum(0)
    return Covariances(level, own_drift + _DRIFT_SHARE_OF_LEVEL * level)


def _as_arrays(features: Sequence[Features]) -> tuple[Array, NDArray[np.uint8]]:
    """The numeric and the categorical features, each shaped (features, configurations)."""
    numeric = np.array([each.numeric for each in features])
    categorical = np.frombuffer(b"".join(each.categorical for each in features), np.uint8).reshape(len(features), -1)
    return numeric.T.copy(), categorical.T.copy()


def _matern(distance: Array) -> Array:
    return (1 + 3**0.5 * distance) * np.exp(-(3**0.5) * distance)

"""How alike two configurations are expected to score, before either has been trained."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dlstm.search.space import Draft, Space
from dlstm.spec.pattern import EMPTY

Matrix: TypeAlias = NDArray[np.float64]

# The variance of a score that each trait explains, where the lookahead, the size and each training option have 1.
_SHAPE, _BLOCK, _INTERPLAY = 0.5, 0.04, 0.5
_REACH = 0.5  # of a number's range: values this far apart are half alike
# The same for starting slowly and ending well. That is mostly up to the lookahead, and only close values are alike.
_LOOKAHEAD_CLIMB, _SETTING_CLIMB, _LEVEL_CLIMB, _CLIMB_REACH = 0.9, 0.35, 0.08, 0.04
_BEYOND = 1.25  # where a Bi-LSTM's lookahead lies, on a range from 0 to 1


class Traits(NamedTuple):
    numbers: Sequence[float]  # each from 0 to 1, with the lookahead first and the layers last
    names: bytes  # which layers read and write, and then each block


class Likeness(NamedTuple):
    """Covariances, with a row for each of some configurations and a column for each of some others."""

    level: Matrix  # of their scores throughout training
    climb: Matrix  # of what they gain on the others between the first epochs and the last


class Describer:
    def __init__(self, space: Space) -> None:
        largest, searched = space.search.extremes(), space.search.dimensions.get("lookahead")
        lookaheads = searched.values if searched else (0, max(each.lookahead or 0 for each in largest) or 1)
        self._lookahead_scale = np.array(lookaheads, float), np.linspace(0, 1, len(lookaheads))
        self._layers = min(each.layers for each in largest), max(each.layers for each in largest)
        self._settings = [each for each in space.settings if len(each.values) > 1]

    def __call__(self, draft: Draft) -> Traits:
        network, (least, most) = draft.architecture, self._layers
        numbers = [
            _BEYOND if network.lookahead is None else float(np.interp(network.lookahead, *self._lookahead_scale)),
            *(each.values.index(draft.point[each]) / (len(each.values) - 1) for each in self._settings),
            (network.layers - least) / (most - least or 1),
        ]
        ends = f"{network.inputs}"[0] + f"{network.outputs}"[0]
        blocks = "".join(row.ljust(most, EMPTY) for row in (network.pattern or "").split("/")).ljust(most**2, EMPTY)
        return Traits(numbers, (ends + blocks).encode())


def likeness(some: Sequence[Traits], others: Sequence[Traits]) -> Likeness:
    """A sum over the traits, so that one trial tells about every configuration that shares any with it."""
    (numbers, names), (other_numbers, other_names) = _arrays(some), _arrays(others)
    apart, differ = np.abs(numbers[:, :, None] - other_numbers[:, None]), names[:, :, None] != other_names[:, None]
    unlike = 1 - _matern(apart / _REACH)
    distance = unlike[:-1].sum(0) + _SHAPE * (unlike[-1] + differ[:2].sum(0)) + _BLOCK * differ[2:].sum(0)
    level = len(numbers) + 2 * _SHAPE + _BLOCK * len(names) - distance + _INTERPLAY * np.exp(-distance)
    close = _matern(apart[:-1] / _CLIMB_REACH)
    return Likeness(level, _LOOKAHEAD_CLIMB * close[0] + _SETTING_CLIMB * close[1:].sum(0) + _LEVEL_CLIMB * level)


def _arrays(described: Sequence[Traits]) -> tuple[Matrix, NDArray[np.uint8]]:
    """A row for each trait."""
    names = np.frombuffer(b"".join(each.names for each in described), np.uint8).reshape(len(described), -1)
    return np.array([each.numbers for each in described]).T.copy(), names.T.copy()


def _matern(distance: Matrix) -> Matrix:
    return (1 + 3**0.5 * distance) * np.exp(-(3**0.5) * distance)

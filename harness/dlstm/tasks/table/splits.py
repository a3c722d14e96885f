"""Which of a table's rows are for training, validation and test."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlstm.support.errors import SpecError
from dlstm.tasks.table.options import TableOptions
from dlstm.tasks.table.ordered_rows import OrderedRows

_HELD_OUT = 0.15  # for validation, and as much for test
_LEAST_SEQUENCES = 3


class RowSplits(NamedTuple):
    """The rows of each split."""

    ranges: list[NDArray[np.int64]]  # for each split, as `windows` takes them
    is_training: NDArray[np.bool_]  # for each row
    by_sequence: bool  # whole sequences were dealt out at random; otherwise each is cut in time order


def split_rows(task: TableOptions, rows: OrderedRows) -> RowSplits:
    """70%, 15% and 15%: of the sequences at random, or where there are too few of those, of each one in time order."""
    starts = rows.sequence_starts
    by_sequence = len(starts) >= _LEAST_SEQUENCES
    if by_sequence:
        count = len(starts)
        held_out = max(round(count * _HELD_OUT), 1)
        splits = np.empty(count, np.int64)
        dealt = np.repeat([0, 1, 2], [count - 2 * held_out, held_out, held_out])
        splits[np.random.default_rng(task.data_seed).permutation(count)] = dealt
    else:
        ends = np.append(starts[1:], len(rows))
        held_out_rows = ((ends - starts) * _HELD_OUT).astype(np.int64)
        if not held_out_rows.any():
            problem = f"has {(ends - starts).max()} rows in a series, which is too few to split. Give at least 7."
            raise SpecError("path", task.path, problem)
        starts = np.stack([starts, ends - 2 * held_out_rows, ends - held_out_rows], axis=1).ravel()
        splits = np.tile([0, 1, 2], len(ends))

    ranges = series_ranges(rows, starts[starts < len(rows)])
    _, firsts, ends = ranges.T
    split_of_range = splits[np.searchsorted(starts, firsts, side="right") - 1]
    is_training = np.repeat(split_of_range == 0, ends - firsts)
    return RowSplits([ranges[split_of_range == split] for split in range(3)], is_training, by_sequence)


def series_ranges(rows: OrderedRows, cuts: NDArray[np.int64]) -> NDArray[np.int64]:
    """The rows as ranges for `windows`: one for each series, and a new one at each of the `cuts`.

    A range may look back across a cut, as a stream would, but never across a long gap or into another sequence.
    """
    firsts = np.union1d(rows.series_starts, cuts)
    earliest = rows.series_starts[np.searchsorted(rows.series_starts, firsts, side="right") - 1]
    return np.stack([earliest, firsts, np.append(firsts[1:], len(rows))], axis=1)

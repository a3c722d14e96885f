"""The parts of the test split, and a constant answer's scores on them."""

import numpy as np
import pytest
import torch

import dlstm
from dlstm.tasks.parts import Partition, constant_answer_parts
from dlstm.tasks.windows import windows
from helpers import finish, small_tasks, trial_of


@pytest.mark.parametrize(
    ("positions", "window", "count"), [(450, 2048, 11), (5000, 2048, 20), (50, 2048, 2), (1, 8, 1), (4800, 400, 12)]
)
def test_a_series_is_cut_into_even_runs_of_its_scored_positions(positions, window, count):
    rows = np.arange(100 + positions)
    split = windows(rows, rows, [(0, 100, len(rows))], window, context=32)
    partition = Partition(split)
    by_step = partition.of_batch(torch.arange(len(split)), int(split.lengths.max())).numpy()
    parts = np.concatenate([steps[first:end] for steps, (first, end) in zip(by_step, split.scored, strict=True)])

    assert partition.count == count
    assert parts.tolist() == np.repeat(np.arange(count), partition.sizes()).tolist()
    assert np.ptp(partition.sizes()) <= 1
    assert 0 <= by_step.min() <= by_step.max() < count


@pytest.mark.parametrize("name", ["table", "pos", "masked-lm", "sine"])
def test_the_constant_answer_has_the_same_parts_as_a_trial(tmp_path, name):
    trial = trial_of(small_tasks(tmp_path)[name], {"family": "stacked", "width": 2}, epochs=1)
    result, data = finish(trial), trial._device_data.data
    constant = constant_answer_parts(data)

    assert len(constant) > 1
    assert [part[:2] for part in constant] == [part[:2] for part in result.test_parts]
    weights = [part.positions for part in constant]
    assert np.average([part.score for part in constant], weights=weights) == pytest.approx(data.trivial_score())


def test_a_part_without_targets_is_left_out():
    targets = np.arange(120, dtype=np.float32)[None]
    targets[0, 40:80] = np.nan
    split = dlstm.Split.of_arrays(np.zeros((1, 120, 1)), targets)
    parts = constant_answer_parts(dlstm.Data(split, split, split, dlstm.Regression(0.0, 1.0), features=1))
    assert [(part.part, part.positions) for part in parts] == [(1, 40), (3, 40)]
    assert parts[1].score == pytest.approx(np.mean(np.arange(80, 120) ** 2))

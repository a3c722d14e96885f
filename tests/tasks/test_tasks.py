import math

import numpy as np
import pytest
import torch

import dlstm
from dlstm.spec.files import CARDS, shipped
from dlstm.tasks.batches import Batches, Uploader
from dlstm.training.model import TrialModel
from helpers import SENTENCES, TINY_SINE, finish, real_data, small_tasks, trial_of, variant_of, write_treebank


@pytest.fixture(params=[*shipped(CARDS), "own"])
def small_task(request, tmp_path):
    return small_tasks(tmp_path)[request.param]


def test_data_is_the_same_each_time(small_task):
    assert variant_of(small_task).data.checksum() == variant_of(small_task).data.checksum()


def test_a_sequences_outputs_do_not_depend_on_its_batch(small_task):
    variant = variant_of(small_task)
    model = TrialModel(variant.task, variant.data, dlstm.Architecture("skip", width=4, lookahead=2)).eval()
    inputs, targets, lengths = Batches(variant.data.valid, variant.data.objective, Uploader()).by_length[0].take()
    together = model(inputs, lengths).unflatten(1, targets.shape)
    for row in 0, -1:
        length = inputs.shape[1] if lengths is None else lengths[row]
        torch.testing.assert_close(together[:, row, :length], model(inputs[row, :length][None], None))


def test_training_beats_the_trivial_answer(small_task):
    outcome = finish(trial_of(small_task, {"family": "bidirectional", "width": 12}, epochs=20, batch_size=16))
    data = variant_of(small_task).data
    if data.objective.maximize:
        assert outcome.test_score > data.trivial_score() + 0.15
    else:
        assert outcome.test_score < data.trivial_score() / 2


@pytest.mark.parametrize(("past", "future", "length"), [(3, 2, 9), (1, 0, 4), (15, 5, 4)])
def test_sine_is_its_formula(past, future, length):
    variant = variant_of(TINY_SINE | {"past": past, "future": future, "length": length, "gamma": 0.7})
    taps = dict(zip(range(1 - past, future + 1), variant.task.taps(), strict=True))
    for split in variant.data.train, variant.data.test:
        x, y = split.inputs[-length:, 0], split.targets[-length:]
        want = [
            math.sin(0.7 * sum(w * x[t + j] for j, w in taps.items() if 0 <= t + j < length)) for t in range(length)
        ]
        np.testing.assert_allclose(y, want, atol=1e-6)


def test_generated_splits_differ_and_ignore_the_training_size():
    few, many = (variant_of(TINY_SINE | {"samples": samples}).data for samples in (64, 99))
    assert np.array_equal(few.test.inputs, many.test.inputs)
    assert len({split.inputs.tobytes() for split in (few.train, few.valid, few.test)}) == 3


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 3, 7])
def test_reversal_reaches_its_bound_and_no_more(delay):
    length, symbols, sequences = 8, 4, 2000
    bound = 1 / symbols + (1 - 1 / symbols) * min(length, (length + delay + 1) // 2) / length
    noise = math.sqrt(0.25 / (length * sequences))
    score = finish(trial_of("reversal", {"family": "unconstrained", "delay": delay})).test_score
    assert bound - 0.02 < score <= bound + 3 * noise


def test_words_and_characters_that_training_never_saw_are_unknown(tmp_path):
    folder = write_treebank(tmp_path, ["ab/X ba/Y"], dev=["ab/X aé/Y"], test=["zz/Z ab/_"])
    data = variant_of({"name": "pos", "treebank": folder}).data
    assert data.tables["word"][data.valid.inputs].tolist() == [1, 0]
    assert data.tables["spelling"].tolist() == [1, 2, 2, 1, 1, 0, 0, 0]
    assert data.test.targets.tolist() == [2, data.objective.unscored]


@pytest.mark.parametrize(
    ("characters", "name", "features"),
    [
        ("Bidirectional", "bidirectional-1x40", 80),
        ({"delay": 2}, "unconstrained-1x64-d2", 64),
        ({"family": "skip", "width": 5}, "skip-3x5-d1", 5),
        ("none", "none", 0),
    ],
)
def test_the_character_level_has_its_own_architecture(tmp_path, characters, name, features):
    variant = variant_of({"name": "pos", "treebank": write_treebank(tmp_path, SENTENCES), "characters": characters})
    assert variant.options["characters"] == name
    encoded = variant.task.encoder(variant.data)(torch.tensor([[0, 1]]), None)
    assert encoded.shape == (1, 2, 64 + features) == (1, 2, variant.data.features)


@pytest.mark.slow
def test_a_tagger_beats_stock_pytorchs_on_a_real_treebank():
    real_data("ud/UD_French-ParisStories")
    task = {"name": "pos", "treebank": "French-ParisStories"}
    assert finish(trial_of(task, {"family": "unconstrained", "width": 128, "delay": 1})).test_score > 0.9486


def random_text(tmp_path, alphabet, size=40_000):
    (path := tmp_path / "text.txt").write_text("".join(np.random.default_rng(0).choice(list(alphabet), size)), "utf-8")
    return {"name": "masked-lm", "corpus": path, "length": 30}


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["bidirectional", {"family": "unconstrained", "delay": 9}])
def test_bits_on_random_text_are_its_entropy_at_any_delay(tmp_path, architecture):
    """A leak of the hidden character would give fewer, and a wrong divisor a different number at each delay."""
    task = random_text(tmp_path, "aж漢😀")
    assert variant_of(task).trivial_score == pytest.approx(2, abs=0.01)
    assert finish(trial_of(task, architecture, epochs=3)).test_score == pytest.approx(2, abs=0.03)


def test_masks_are_fixed_for_scoring_and_fresh_for_training(tmp_path):
    variant = variant_of(random_text(tmp_path, map(chr, range(0x4E00, 0x4E00 + 300))) | {"mask_rate": 0.25})
    data = variant.data
    assert data.train.inputs is data.train.targets
    assert data.train.inputs.itemsize == 2
    for split in data.valid, data.test:
        assert np.array_equal(split.inputs == 300, split.targets >= 0)
        assert np.mean(split.targets >= 0) == pytest.approx(0.25, abs=0.03)
    plain = Batches(data.train, data.objective, Uploader()).by_length[0].take()
    first, second = (variant.task.for_training(plain, data) for _ in range(2))
    assert torch.equal(torch.where(first.inputs == 300, first.targets, first.inputs), plain.targets)
    assert torch.equal(first.inputs == 300, first.targets >= 0)
    assert not torch.equal(first.inputs, second.inputs)


@pytest.mark.parametrize(("mask_rate", "needed"), [(0.2, 2020), (0.33, 1220)])
def test_a_text_of_the_advised_size_is_enough(tmp_path, mask_rate, needed):
    with pytest.raises(dlstm.SpecError, match=f"Use at least {needed:,}"):
        variant_of(random_text(tmp_path, "ab", 100) | {"mask_rate": mask_rate})
    assert variant_of(random_text(tmp_path, "ab", needed) | {"mask_rate": mask_rate}).data.objective.size == 2


def test_tiny_shakespeare_is_known_by_name():
    real_data("text/tinyshakespeare.txt")
    data = variant_of({"name": "masked-lm", "corpus": "Tiny Shakespeare"}).data
    assert (data.objective.size, data.test.lengths.sum()) == (65, 1_115_394 // 20)

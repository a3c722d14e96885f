import copy
import math

import pytest
import safetensors.torch
import torch

from dlstm.tasks.batches import as_tensor
from dlstm.tasks.objectives import Classification, Regression
from dlstm.training.model import TrialModel
from dlstm.training.optimizer import ClippedAdam
from helpers import TINY_SINE, finish, trial_of, variant_of

SKIP = {"family": "skip", "width": 6, "delay": 2}


@pytest.mark.parametrize("clip", [0.05, 1e9])
def test_the_optimizer_is_clipping_and_adam(clip):
    ours, x = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Linear(5, 2)), torch.randn(9, 3)
    theirs = copy.deepcopy(ours)
    clipped, adam = ClippedAdam(ours.parameters(), 0.01, clip), torch.optim.Adam(theirs.parameters(), 0.01)
    for step in range(25):
        clipped.minimise(ours(x * step).square().mean())
        adam.zero_grad()
        theirs(x * step).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), clip)
        adam.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_unscored_positions_count_for_nothing():
    outputs = torch.tensor([[1.0, 0.0, 9.0], [0.0, 0.0, 1.0]])
    targets = torch.tensor([0, Classification.unscored, 1])
    assert Classification(2).scores(outputs, targets).tolist() == [1, 0, 0]
    assert Classification(2).loss(outputs, targets) == pytest.approx(math.log1p(math.exp(-1)) + math.log1p(math.exp(8)))
    regression, targets = Regression(mean=10, scale=2), torch.tensor([10, math.nan, 30])
    assert regression.loss(outputs[:1], targets) == 1 + 1
    assert regression.scores(outputs[:1], targets).tolist() == [(12 - 10) ** 2, 0, (28 - 30) ** 2]


def test_everything_is_measured_on_the_best_validation_epoch():
    trial = trial_of(TINY_SINE, SKIP, epochs=200, patience=2, learning_rate=0.2, schedule="constant")
    outcome = finish(trial)
    assert outcome.best == min(outcome.epochs, key=lambda epoch: epoch.valid_score)
    assert len(outcome.epochs) == outcome.best.epoch + 2

    variant = variant_of(TINY_SINE)
    model, objective = TrialModel(variant.task, variant.data, trial.spec.config.architecture), variant.data.objective
    model.load_state_dict(safetensors.torch.load(outcome.weights))

    def mse(split):
        with torch.no_grad():
            answers = model(as_tensor(split.inputs).view(-1, 10, 1), None)[0] * objective.scale + objective.mean
        return float((answers - as_tensor(split.targets)).square().mean())

    assert outcome.test_score == pytest.approx(mse(variant.data.test), rel=1e-4)
    assert [(block.source, block.target, block.offset) for block in outcome.blocks if block.extra] == [(1, 3, 1)]
    skip, weights = next(block for block in outcome.blocks if block.extra), model.network.block(3, 1).detach()
    assert skip.rms == pytest.approx(float(weights.square().mean().sqrt()))
    weights.zero_()
    rise = (mse(variant.data.valid) - outcome.best.valid_score) / objective.scale**2
    assert skip.ablation == pytest.approx(rise, rel=1e-3)


def test_the_penalty_leaves_only_the_block_that_can_supply_the_future():
    full = {"pattern": "xxx/xxx/xxx", "width": 12, "delay": 2}
    outcome = finish(trial_of(TINY_SINE | {"samples": 1600}, full, epochs=30, patience=30, block_penalty=0.005))
    sizes = {(block.source, block.target): block.rms for block in outcome.blocks if block.extra}
    assert sizes.pop((1, 3)) > 100 * max(sizes.values())


def test_divergence_is_a_status():
    outcome = finish(trial_of(TINY_SINE, SKIP, learning_rate=1e30))
    assert (outcome.status, outcome.best, outcome.test_score, outcome.weights) == ("diverged", None, None, None)

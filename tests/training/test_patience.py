"""When a trial stops early."""

import pytest

from dlstm.spec.records import Checkpoint, Epoch, TrialResult, TrialSpec
from dlstm.spec.train import TrainOptions
from dlstm.training.device_data import DeviceData
from dlstm.training.patience import Patience
from dlstm.training.trial import Trial
from helpers import finish, variant_of
from processes import TROUBLED


@pytest.mark.parametrize(
    ("options", "losses", "accuracies", "last"),
    [
        ({"monitor": "score"}, [9, 8, 7, 6, 6, 6, 6], [5, 5, 5, 5, 5, 5, 5], 3),
        ({"monitor": "both"}, [9, 8, 7, 6, 6, 6, 6], [5, 5, 5, 5, 5, 5, 5], 6),
        ({"monitor": "both"}, [1, 2, 3, 4, 5, 6, 7], [5, 6, 7, 7, 7, 7, 7], 5),
        ({"monitor": "both"}, [5, 6, 4, 6, 6, 6, 6, 6], [5, 4, 4, 4, 6, 5, 5, 5], 7),
        ({"monitor": "both"}, [1, 9, 8, 7, 6], [5, 1, 2, 3, 4], 3),
        ({"monitor": "both", "relax_after": 3}, [1, 1, 1, 1, 1, 1], [5, 5, 5, 5, 5, 5], 5),
    ],
    ids=["score alone", "falling loss", "rising score", "each in turn", "better but not best", "pinned blocks"],
)
def test_the_count_restarts_at_the_best_score_or_loss_so_far(options, losses, accuracies, last):
    patience = Patience(TrainOptions(patience=2, **options), maximize=True)
    for number, (loss, accuracy) in enumerate(zip(losses, accuracies, strict=True), 1):
        patience.observe(Epoch(number, 0.0, loss, accuracy, 0.0))
        if patience.is_exhausted():
            break
    assert number == last


def test_a_falling_loss_keeps_a_trial_going_across_a_checkpoint():
    train = {"epochs": 6, "patience": 2, "learning_rate": 1e-5, "monitor": ["score", "both"]}
    variant = variant_of({"name": TROUBLED}, {"family": "skip", "width": 4}, train=train)
    data = DeviceData(variant.task, variant.data)
    on_score, on_both = (TrialSpec(1, variant.label, config, 1, "listed") for config in variant.listed)
    assert len(finish(Trial(on_score, data)).epochs) == 3  # the accuracy never moves

    trial, checkpoints = Trial(on_both, data, checkpoint_seconds=0), []
    while not isinstance(update := trial.advance(), TrialResult):
        if isinstance(update, Checkpoint):
            checkpoints.append(update)
    resumed = [finish(Trial(on_both._replace(checkpoint=checkpoint), data)) for checkpoint in checkpoints]
    assert [(len(result.epochs), result.best.epoch) for result in [update, *resumed]] == [(6, 1)] * 6

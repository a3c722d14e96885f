"""The schedule `plateau`, and how a sweep asks for it."""

import pytest

from dlstm.analysis.query import query
from dlstm.runner.api import plan_sweep
from dlstm.spec.records import Checkpoint, Epoch, TrialResult, TrialSpec
from dlstm.spec.train import TrainOptions
from dlstm.support.errors import SpecError
from dlstm.training.device_data import DeviceData
from dlstm.training.schedule import schedule_for
from dlstm.training.trial import Trial
from helpers import finish, table_text, train_here, variant_of


def follow(loss_in, **options):
    """Each epoch's rate, and whether its extra blocks are pinned, if its loss is `loss_in(epoch)`."""
    schedule = schedule_for(TrainOptions(schedule="plateau", learning_rate=1, **options), maximize=False)
    rates, pinned = [], []
    while not schedule.is_finished():
        rates.append(schedule.learning_rate())
        pinned.append(schedule.pins_extra_blocks())
        schedule.observe(Epoch(len(rates), 0.0, loss_in(len(rates)), loss_in(len(rates)), 0.0))
    return rates, pinned


def cooling(epochs):
    return [step / (epochs + 1) for step in range(epochs, 0, -1)]


@pytest.mark.parametrize(
    ("loss_in", "expected"),
    [
        (lambda epoch: 1 + abs(epoch - 3), [1] * 5 + cooling(2)),
        (lambda epoch: 1 - epoch / 10_000, [1] * 3 + cooling(2)),
        (lambda epoch: 1 / min(epoch, 20), [1] * 30 + cooling(10)),
        (lambda epoch: 1 / epoch, [1] * 75 + cooling(25)),
        (lambda epoch: 1 if epoch < 5 else 0.5, [1] * 3 + cooling(2) + [1] * 3 + cooling(3)),
    ],
    ids=["overfits", "creeps", "patience grows", "budget ends", "cooling gains much"],
)
def test_the_rate_is_held_until_a_plateau_and_then_cooled(loss_in, expected):
    rates, _ = follow(loss_in, epochs=100, patience=4)
    assert rates == pytest.approx(expected)


@pytest.mark.parametrize(("relax_after", "first_phase"), [(50, [1] * 3 + cooling(2)), (4, [1] * 3 + cooling(1))])
def test_pinned_blocks_are_freed_at_a_plateau_and_training_starts_again(relax_after, first_phase):
    rates, pinned = follow(lambda epoch: 1, epochs=100, patience=4, relax_after=relax_after)
    assert rates == pytest.approx(first_phase + [1] * 3 + cooling(2))
    assert pinned == [True] * len(first_phase) + [False] * 5


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.csv").write_text(table_text(100))
    return {"name": "table", "path": str(tmp_path / "table.csv"), "target": "y"}


def test_a_trial_goes_on_exactly_from_any_checkpoint(table):
    train = {"max_epochs": 12, "patience": 2, "relax_after": 5, "learning_rate": 0.3}
    variant = variant_of(table, {"family": "feedback", "layers": 2, "width": 4}, train=train)
    spec = TrialSpec(1, variant.label, next(iter(variant.listed)), 1, "listed")
    data = DeviceData(variant.task, variant.data)
    trial, checkpoints = Trial(spec, data, checkpoint_seconds=0), []
    while not isinstance(whole := trial.advance(), TrialResult):
        if isinstance(whole, Checkpoint):
            checkpoints.append(whole)
    assert len(checkpoints) == len(whole.epochs) - 1 >= 5
    for checkpoint in checkpoints:
        resumed = finish(Trial(spec._replace(checkpoint=checkpoint), data))
        assert [epoch.valid_loss for epoch in resumed.epochs] == [epoch.valid_loss for epoch in whole.epochs]
        assert resumed.growth == whole.growth


def test_a_search_prunes_and_the_query_finds_what_the_budget_cut_short(table, tmp_path):
    search = {
        "trials": 6,
        "finalists": 1,
        "family": "tapped",
        "lookahead": [0, 1],
        "width": [2, 4, 8],
        "pruner": "halving",
    }
    sweep = {"task": table, "seeds": 1, "train": {"max_epochs": 10}, "search": search}
    results = train_here(plan_sweep(sweep), tmp_path / "out")
    assert set(results.trials["status"]) == {"complete", "pruned"}
    assert query([results], "unconverged")["max_epochs"].to_list() == [10]


@pytest.mark.parametrize(
    ("in_card", "in_sweep", "expected"),
    [
        ({}, {}, ("plateau", 300)),
        ({}, {"max_epochs": 50}, ("plateau", 50)),
        ({}, {"epochs": 50}, ("cosine", 50)),
        ({}, {"schedule": "constant"}, ("constant", 30)),
        ({}, {"schedule": "plateau", "epochs": 50}, ("plateau", 50)),
        ({"epochs": 20}, {}, ("cosine", 20)),
        ({"epochs": 20}, {"max_epochs": 50}, ("plateau", 50)),
        ({"max_epochs": 20}, {"patience": 3}, ("plateau", 20)),
    ],
)
def test_a_table_trains_to_a_plateau_unless_epochs_are_given(table, tmp_path, in_card, in_sweep, expected):
    (tmp_path / "card.yaml").write_text(f"task: table\ntrain: {in_card}")
    [train] = variant_of(table | {"name": str(tmp_path / "card.yaml")}, train=in_sweep).trains
    assert (train.schedule, train.epochs) == expected


def test_a_budget_beside_epochs_is_refused_and_the_advice_works(table):
    sweep = {"task": table, "train": {"epochs": 5}, "architectures": ["stacked"]}
    with pytest.raises(SpecError, match=r"train\.max_epochs = 9: .* --set train\.epochs=null"):
        plan_sweep(sweep, ["train.max_epochs=9"])
    assert plan_sweep(sweep, ["train.max_epochs=9", "train.epochs=null"]).variants[0].trains[0].epochs == 9

"""Metrics against scikit-learn, and the two seams: a new metric, and several targets."""

import math

import numpy as np
import pytest
import torch
from sklearn import metrics as sklearn

import dlstm
from dlstm.tasks.metrics import METRICS, metric_for
from dlstm.tasks.metrics.base import MeanMetric
from dlstm.tasks.objectives import Classification, Regression, WeightedClassification
from helpers import TINY_SINE, finish, trial_of, variant_of

REFERENCES = {
    "accuracy": sklearn.accuracy_score,
    "balanced-accuracy": sklearn.balanced_accuracy_score,
    "mse": sklearn.mean_squared_error,
}


def sums_of(metric, outputs, targets):
    positions, *sums = (each.double().sum(-1).numpy() for each in metric.counted_statistics(outputs, targets))
    return positions, sums


def test_every_metric_has_a_reference():
    assert {metric.name for metric in METRICS} <= REFERENCES.keys()


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", REFERENCES)
def test_a_score_and_its_constant_answer_are_scikit_learns(name, seed):
    rng = np.random.default_rng(seed)
    if name == "mse" or any(metric.name == name and metric.applies_to is Regression for metric in METRICS):
        targets = np.where(rng.random(200) < 0.2, np.nan, rng.normal(10, 3, 200))
        objective, outputs = Regression.standardising(targets), rng.normal(size=(1, 200))
        counted, constant = ~np.isnan(targets), np.nanmean(targets)
        answers = constant + np.nanstd(targets) * outputs[0]
    else:
        targets = rng.choice([-100, 0, 1, 2, 4], 200, p=[0.2, 0.1, 0.5, 0.15, 0.05])
        objective, outputs = Classification(5), rng.normal(size=(5, 200))
        counted, constant = targets >= 0, 1
        answers = outputs.argmax(0)
    metric, reference = metric_for(objective, name), REFERENCES[name]
    score = metric.score(*sums_of(metric, torch.tensor(outputs), torch.tensor(targets)))
    assert score == pytest.approx(reference(targets[counted], answers[counted]))
    trivial_score = metric.trivial_score(targets, targets)
    assert trivial_score == pytest.approx(reference(targets[counted], [constant] * counted.sum()))


def test_the_parts_scores_give_the_jackknife_of_a_metric_that_is_no_mean():
    rng = np.random.default_rng(0)
    metric = metric_for(Classification(3), "balanced-accuracy")
    outputs, targets = (
        torch.tensor(rng.normal(size=(3, 10, 30))),
        torch.tensor(rng.choice(3, (10, 30), p=[0.7, 0.2, 0.1])),
    )
    each_part = [sums_of(metric, outputs[:, part], targets[part]) for part in range(10)]
    sums = [np.stack(statistic, axis=-1) for statistic in zip(*(sums for _, sums in each_part), strict=True)]
    whole, parts = metric.score_with_parts(np.full(10, 30.0), sums)

    def reference(kept):
        return sklearn.balanced_accuracy_score(targets[kept].ravel(), outputs.argmax(0)[kept].ravel())

    assert whole == pytest.approx(reference(np.arange(10)))
    left_out = [reference(np.arange(10) != part) for part in range(10)]
    assert np.var(parts, ddof=1) / 10 == pytest.approx(9 * np.var(left_out))


def test_balanced_weights_give_each_class_the_same_share_of_the_loss():
    objective = WeightedClassification.balanced(np.array([90, 0, 10]))
    for label, count in (0, 90), (2, 10):
        assert objective.loss(torch.zeros(3, count), torch.full([count], label)) == pytest.approx(50 * math.log(3))


class MeanAbsoluteError(MeanMetric):
    name = "mae"
    maximize = False
    applies_to = Regression

    def statistics(self, outputs, targets):
        return [(self.objective.answers(outputs) - targets).abs()]


def test_a_new_metric_is_a_class_and_an_entry(monkeypatch):
    monkeypatch.setattr("dlstm.tasks.metrics.METRICS", [*METRICS, MeanAbsoluteError])
    task = TINY_SINE | {"metric": "MAE"}
    trial, variant = trial_of(task, "stacked", epochs=2), variant_of(task)
    result, data = finish(trial), variant.data
    for split, score in (data.valid, result.best.valid_score), (data.test, result.test_score):
        answers = data.objective.answers(trial.model(torch.tensor(split.inputs).view(-1, 10, 1), None)).detach()
        assert score == pytest.approx(sklearn.mean_absolute_error(split.targets, answers))
    assert variant.trivial_score == pytest.approx(np.abs(data.test.targets - data.objective.mean).mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "balanced-accuracy"}, r"task.metric = .*scores classes, and this target is a number\. Use mse\."),
        ({"class_weights": "balanced"}, "only to classes"),
    ],
)
def test_what_does_not_suit_the_objective_is_refused(options, message):
    with pytest.raises(dlstm.SpecError, match=message):
        variant_of(TINY_SINE | options)


@pytest.mark.parametrize(
    ("objective", "name", "message"),
    [
        (Regression(0, 1), "Accuracy", "accuracy scores classes, and this target is a number. Use mse"),
        (Classification(2), "mse", "mse scores numbers, and this target is a class. Use accuracy or balanced-accuracy"),
        (Classification(2), "bpc", "bpc does not go with this task's objective. Use accuracy or balanced-accuracy"),
        (Regression(0, 1), "msa", "not a known value. Did you mean 'mse'?"),
    ],
)
def test_a_metric_for_other_targets_is_told_from_an_unknown_one(objective, name, message):
    with pytest.raises(dlstm.SpecError) as refusal:
        metric_for(objective, name)
    assert refusal.value.problem.startswith(message)


TWO_TARGETS = """
import numpy as np
import dlstm

class Pairs(dlstm.Regression):
    size = 2

    def scored(self, targets):
        return ~targets[:, 0].isnan()

    def scores(self, outputs, targets):
        return (outputs.T - targets.nan_to_num()).square().sum(1) * self.scored(targets)

    def loss(self, outputs, targets):
        return self.scores(outputs, targets).sum()

    def fault_in(self, targets):
        return None

class Both(dlstm.Task):
    def load(self, base):
        xs = [np.random.default_rng(n).normal(size=(3 + n % 5, 1)) for n in range(200)]
        split = dlstm.Split.of_sequences(xs, [np.hstack([x, -x]) for x in xs])
        return dlstm.Data(split, split, split, Pairs(0, 1), features=1)
"""


def test_several_targets_need_only_an_objective(tmp_path):
    (tmp_path / "both.py").write_text(TWO_TARGETS)
    task = {"name": f"{tmp_path}/both.py:Both"}
    result = finish(trial_of(task, {"family": "stacked", "width": 8}, epochs=10, batch_size=8, learning_rate=0.03))
    assert result.test_score < 0.1  # a constant answer scores 2
    assert sum(part.positions for part in result.test_parts) == 1000

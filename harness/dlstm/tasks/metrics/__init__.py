"""Metrics: the score that chooses the best epoch, prunes trials and ranks architectures.

A new metric is a file in this package with a subclass of `Metric` or `MeanMetric`, and an entry in `METRICS`.
"""

from typing import Any

from dlstm.spec.fields import choice, fold
from dlstm.tasks.metrics.balanced_accuracy import BalancedAccuracy
from dlstm.tasks.metrics.base import Metric, ObjectiveMetric
from dlstm.tasks.objectives import Objective

METRICS: list[type[Metric[Any]]] = [BalancedAccuracy]


def metric_for(objective: Objective, name: str | None) -> Metric[Any]:
    """The metric of this name, or without a name the objective's own. A name that does not suit it is refused."""
    if name is None or fold(name) == fold(objective.metric):
        return ObjectiveMetric(objective)
    suitable = {metric.name: metric for metric in METRICS if isinstance(objective, metric.applies_to)}
    return suitable[choice(objective.metric, *suitable)("metric", name)](objective)

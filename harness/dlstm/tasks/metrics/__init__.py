"""Metrics: the score that chooses the best epoch, prunes trials and ranks architectures.

A new metric is a file in this package with a subclass of `Metric` or `MeanMetric`, and an entry in `METRICS`.
"""

from typing import Any

from dlstm.spec.fields import choice, fold
from dlstm.support.errors import SpecError
from dlstm.tasks.metrics.balanced_accuracy import BalancedAccuracy
from dlstm.tasks.metrics.base import Metric, ObjectiveMetric
from dlstm.tasks.objectives import Bits, Classification, Objective, Regression

METRICS: list[type[Metric[Any]]] = [BalancedAccuracy]


def metric_for(objective: Objective, name: str | None) -> Metric[Any]:
    """The metric of this name, or without a name the objective's own. A name that does not suit it is refused."""
    if name is None or fold(name) == fold(objective.metric):
        return ObjectiveMetric(objective)
    suitable = {metric.name: metric for metric in METRICS if isinstance(objective, metric.applies_to)}
    names = [objective.metric, *suitable]
    if fold(name) not in map(fold, names):
        _refuse_known_metric(objective, name, remedy=f"Use {' or '.join(names)}.")
    return suitable[choice(*names)("metric", name)](objective)


def _refuse_known_metric(objective: Objective, name: str, remedy: str) -> None:
    """Say why a metric does not suit this objective, if it is one that dlstm has for others."""
    kinds: dict[str, type[Objective]] = {kind.metric: kind for kind in (Classification, Bits, Regression)}
    kinds |= {metric.name: metric.applies_to for metric in METRICS}
    known = next((each for each in kinds if fold(each) == fold(name)), None)
    if known is None:
        return
    if issubclass(kinds[known], Classification) and isinstance(objective, Regression):
        problem = "scores classes, and this target is a number"
    elif issubclass(kinds[known], Regression) and isinstance(objective, Classification):
        problem = "scores numbers, and this target is a class"
    else:
        problem = "does not go with this task's objective"
    raise SpecError("metric", name, f"{known} {problem}. {remedy}")

"""A task's options `metric` and `class_weights`, and what a reader of its scores must know about its classes."""

from dataclasses import replace

import numpy as np

from dlstm.support.errors import SpecError
from dlstm.tasks.data import Data
from dlstm.tasks.metrics.balanced_accuracy import BalancedAccuracy
from dlstm.tasks.objectives import Classification, WeightedClassification

_MOST_NAMED = 5


def with_scoring(data: Data, metric: str | None, class_weights: str | None) -> Data:
    """The data under these options. Balanced classes are scored by balanced accuracy, unless a metric is named."""
    objective = data.objective
    if class_weights == "balanced":
        if type(objective) not in (Classification, WeightedClassification):
            problem = "applies only to classes that are trained with dlstm.Classification. Leave it out."
            raise SpecError("class_weights", class_weights, problem)
        assert isinstance(objective, Classification)
        weighted = WeightedClassification.balanced(objective.counts(data.train.scored_targets()))
        return replace(data, objective=weighted, metric_name=metric or data.metric_name or BalancedAccuracy.name)
    return data if metric is None else replace(data, metric_name=metric)


def score_notes(data: Data) -> list[str]:
    """Sentences to show with the scores, about classes that one split has and another lacks."""
    objective = data.objective
    if not isinstance(objective, Classification):
        return []
    names = data.codebook.get("classes") or range(objective.classes)
    train, valid, test = (objective.counts(split.scored_targets()) for split in data.splits)
    notes = []

    unseen = [
        f"{names[index]!r} ({valid[index]:,} validation and {test[index]:,} test targets)"
        for index in np.argsort(-(valid + test), kind="stable")
        if train[index] == 0 and valid[index] + test[index] > 0
    ]
    if unseen:
        notes.append(f"Training never sees {_classes(unseen)}, so every network gets those targets wrong.")
    if isinstance(objective, WeightedClassification):
        for split, counts in ("validation", valid), ("test", test):
            absent = [repr(names[index]) for index in np.flatnonzero((train > 0) & (counts == 0))]
            if absent:
                notes.append(f"The {split} split lacks {_classes(absent)}, so its scores say nothing of that.")
    return notes


def _classes(names: list[str]) -> str:
    if len(names) == 1:
        return f"the class {names[0]}"
    listed = f"the classes {', '.join(names[:_MOST_NAMED])}"
    return listed if len(names) <= _MOST_NAMED else f"{listed} and {len(names) - _MOST_NAMED:,} more"

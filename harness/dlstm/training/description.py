"""What is saved beside a trial's weights, so that its model can be built again without the training data."""

from typing import Any

import torch

from dlstm.spec.architecture import Architecture
from dlstm.spec.fields import option_values
from dlstm.tasks.base import Task
from dlstm.tasks.cards import TASKS
from dlstm.tasks.data import Data
from dlstm.tasks.objectives import Bits, Classification, Objective, Regression


def describe_model(task: Task, data: Data, architecture: Architecture) -> dict[str, Any]:
    """The description of a model, for JSON. Its `task` is None for a user's own."""
    options = {
        name: value.arguments() if isinstance(value, Architecture) else value
        for name, value in option_values(task).items()
    }
    objective = data.objective
    return {
        "task": next((name for name, kind in TASKS.items() if type(task) is kind), None),
        "options": options,
        "architecture": architecture.arguments(),
        "features": data.features,
        "objective": {**vars(objective), "kind": type(objective).__name__, "answers": _kind_of_answers(objective)},
        "codebook": dict(data.codebook),
    }


def _kind_of_answers(objective: Objective) -> str | None:
    """`number` or `class` if the read-out means what it does under dlstm's own objectives, and otherwise None."""
    if isinstance(objective, Classification) and objective.size == objective.classes:
        # A subclass's own `scores` may choose the class in another way than by the largest output, say by thresholds.
        has_usual_scores = type(objective).scores in (Classification.scores, Bits.scores)
        return "class" if has_usual_scores and type(objective).answers is Classification.answers else None
    if not isinstance(objective, Regression) or objective.size != 1:
        return None
    if type(objective).scores is Regression.scores:
        return "number" if type(objective).answers is Regression.answers else None
    # A subclass may read its output in another way, say as a logarithm. Then the usual answer does not score best.
    outputs = torch.tensor([[-1.0, 0.0, 0.5, 2.0]])
    usual = Regression.answers(objective, outputs).float()
    sign = -1 if objective.maximize else 1
    errors = [sign * objective.scores(outputs, usual + shift * objective.scale) for shift in (0, -0.1, 0.1)]
    return "number" if (errors[0] <= torch.minimum(errors[1], errors[2])).all() else None

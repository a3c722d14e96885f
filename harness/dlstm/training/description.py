"""What is saved beside a trial's weights, so that its model can be built again without the training data."""

from dataclasses import fields
from typing import Any

from dlstm.spec.architecture import Architecture
from dlstm.tasks.base import Task
from dlstm.tasks.cards import TASKS
from dlstm.tasks.data import Data


def describe_model(task: Task, data: Data, architecture: Architecture) -> dict[str, Any]:
    options = {field.name: getattr(task, field.name) for field in fields(task)}
    return {
        "task": next((name for name, kind in TASKS.items() if type(task) is kind), None),  # None: a user's own
        "options": {key: v.arguments() if isinstance(v, Architecture) else v for key, v in options.items()},
        "architecture": architecture.arguments(),
        "features": data.features,
        "objective": {"kind": type(data.objective).__name__, **vars(data.objective)},
        "codebook": dict(data.codebook),
    }

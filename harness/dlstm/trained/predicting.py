"""`dlstm.predict`: a trial's model on a new file."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from dlstm.results.reader import Results
from dlstm.spec.architecture import Architecture
from dlstm.spec.fields import refuse_unknown
from dlstm.spec.files import with_setting
from dlstm.support.errors import NO_VALUE, SpecError, within
from dlstm.tasks.base import Task
from dlstm.tasks.batches import Batches, Uploader
from dlstm.tasks.cards import TASKS, find_card
from dlstm.tasks.data import Data, Split
from dlstm.tasks.objectives import Classification, Objective, Regression
from dlstm.trained.saved import find_trial
from dlstm.training.model import TrialModel

_FILE_OPTIONS = ("separator", "decimal", "encoding", "row_names", "missing")


class Prediction(NamedTuple):
    answers: list[Any]  # one for each step, with each sequence's together
    probabilities: list[float] | None  # of those answers, if they are classes
    text: str  # what `dlstm predict` prints


def predict(
    results: Results | str | Path,
    trial: int | str,
    file: str | Path,
    *,
    task: str | None = None,
    settings: Iterable[str] = (),
) -> Prediction:
    """Run a trial, or the "best", on a file. A user's own `task` must be named, as in the sweep file."""
    results, trial = find_trial(results, trial)
    described, weights = results.description(trial), results.weights(trial)
    codebook = described["codebook"]
    if not (path := Path(file).expanduser()).is_file():
        raise SpecError("file", str(file), "no such file. Give new data of the kind that the model was trained on.")
    reader = _task_of(described, task, settings)
    new, objective = reader.read(path, codebook), _objective_of(described, weights["readout.bias"].numel())

    # The encoder is built from a task's data, and here the new file is all the data there is.
    blank = replace(new.split, targets=np.zeros(len(new.split.inputs), "f4" if objective.metric == "mse" else "i1"))
    data = Data(blank, blank, blank, objective, described["features"], new.tables, codebook)
    with torch.random.fork_rng([]):
        model = TrialModel(reader, data, Architecture(**described["architecture"])).eval()
    model.load_state_dict(weights)
    values, probabilities = _run(model, new.split, objective)
    answers = [codebook["classes"][index] for index in values] if codebook.get("classes") else values
    return Prediction(answers, probabilities, new.write(answers, probabilities))


def _task_of(described: Mapping[str, Any], own: str | None, settings: Iterable[str]) -> Task:
    if described["task"] is None and own is None:
        raise SpecError("--task", NO_VALUE, "this model has a user's own task. Name it, as in my_task.py:MyTask.")
    changes: dict[str, Any] = {}
    for setting in settings:
        changes = with_setting(changes, setting)
    refuse_unknown(changes, ["task"])
    with within("task"):
        kind = TASKS[described["task"]] if described["task"] else find_card(own).kind
        if described["task"]:
            refuse_unknown(changes.get("task", {}), _FILE_OPTIONS)
        return kind.parse(described["options"] | changes.get("task", {}))


def _objective_of(described: Mapping[str, Any], outputs: int) -> Objective:
    objective = described["objective"]
    return Regression(objective["mean"], objective["scale"]) if "scale" in objective else Classification(outputs)


@torch.no_grad()
def _run(model: TrialModel, split: Split, objective: Objective) -> tuple[list[Any], list[float] | None]:
    """Each step's number or class index, and each class's probability."""
    # With each step's own index as its target, a batch says where its answers belong.
    steps = len(split.inputs)
    values, probabilities = torch.zeros(steps, dtype=torch.float64), torch.zeros(steps)
    for selection in Batches(replace(split, targets=np.arange(steps)), Classification(steps), Uploader()).by_length:
        inputs, places, lengths = selection.take()
        positions = (places.flatten() >= 0).nonzero()[:, 0]
        outputs, places = model(inputs, lengths, positions), places.flatten()[positions]
        if isinstance(objective, Regression):
            values[places] = outputs[0].double() * objective.scale + objective.mean
        else:
            probabilities[places], classes = outputs.softmax(dim=0).max(dim=0)
            values[places] = classes.double()
    if isinstance(objective, Regression):
        return values.tolist(), None
    return values.long().tolist(), probabilities.tolist()

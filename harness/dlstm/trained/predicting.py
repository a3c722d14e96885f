"""`dlstm.predict`: a trial's model on a new file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from dlstm.results.reader import Results
from dlstm.spec.architecture import Architecture
from dlstm.spec.fields import choice, refuse_unknown
from dlstm.spec.files import with_setting
from dlstm.support.errors import NO_VALUE, SpecError, within
from dlstm.tasks.base import NewData, Task
from dlstm.tasks.batches import Batch, Batches, Uploader
from dlstm.tasks.cards import TASKS, Card, find_card
from dlstm.tasks.data import Split
from dlstm.tasks.objectives import Classification, Objective, Regression
from dlstm.trained.saved import find_trial, saved_objective
from dlstm.trained.standalone.answers import AnswerDecoder
from dlstm.training.model import TrialModel

# The options of a built-in task that say how a file was saved. Any other would change what the model's inputs mean.
_FILE_OPTIONS = ("separator", "decimal", "encoding", "row_names", "missing", "time", "sequence")


class Prediction(NamedTuple):
    """What `dlstm.predict` returns."""

    answers: list[Any]  # one for each step, in the file's order
    probabilities: list[float] | None  # of those answers, if they are classes
    text: str  # what `dlstm predict` prints


@dataclass(frozen=True)
class _SavedEncoderData:
    """The `EncoderData` of a saved model, with the new file in the place of the training split."""

    train: Split
    objective: Objective
    features: int
    tables: Mapping[str, NDArray[Any]]
    codebook: Mapping[str, Any]


def predict(
    results: Results | str | Path,
    trial: int | str,
    file: str | Path,
    *,
    task: str | None = None,
    settings: Iterable[str] = (),
) -> Prediction:
    """Run a trained model on a new table, text or CoNLL-U file.

    Args:
        results: A results folder.
        trial: A trial's number, or "best" for the best seed of the configuration that ranks first.
        file: New data of the kind that the model was trained on.
        task: For a user's own task, its name as in the sweep file. dlstm never imports it unasked.
        settings: How the file was saved, where that differs from the training file, as in "task.encoding=cp1252".

    Returns:
        The `answers`, their `probabilities` if they are classes, and the `text` that `dlstm predict` prints.

    Example:
        >>> prediction = dlstm.predict("runs/sensors", "best", "sensors.csv")
        >>> prediction.text.splitlines()[0]
        'row,prediction'
    """
    return predict_with_notes(results, trial, file, task, settings)[0]


def predict_with_notes(
    results: Results | str | Path, trial: int | str, file: str | Path, task: str | None, settings: Iterable[str]
) -> tuple[Prediction, Sequence[str]]:
    """What `predict` returns, and the notes on what was done with the file."""
    results, trial = find_trial(results, trial)
    description, weights = results.description(trial), results.weights(trial)
    codebook, stored_objective = description["codebook"], saved_objective(description)
    path = Path(file).expanduser()
    if not (path.is_file() or (path.is_dir() and description["task"] == "table")):
        raise SpecError("file", str(file), "no such file. Give new data of the kind that the model was trained on.")
    objective: Objective = Classification(weights["readout.bias"].numel())
    if stored_objective["answers"] == "number":
        objective = Regression(stored_objective["mean"], stored_objective["scale"])

    card = _card_of(description, task)
    with card.running_code():
        trained_on = _task_of(card, description, settings)
        new = trained_on.read(path, codebook)
        data = _SavedEncoderData(new.split, objective, description["features"], new.tables, codebook)
        with torch.random.fork_rng([]):  # the weights that it draws are replaced, and the caller's random numbers stay
            model = TrialModel(trained_on, data, Architecture(**description["architecture"])).eval()
        model.load_state_dict(weights)
        answers, probabilities = _run(model, new, AnswerDecoder(stored_objective, codebook.get("classes")))
        return Prediction(answers, probabilities, new.write(answers, probabilities)), new.notes


def _card_of(description: Mapping[str, Any], own_task: str | None) -> Card:
    """The card of the model's task. A name in a results folder is never taken for a file to import."""
    if description["task"] is not None:
        return find_card(choice(*TASKS)("task", description["task"]))
    if own_task is None:
        raise SpecError("--task", NO_VALUE, "this model has a user's own task. Name it, as in my_task.py:MyTask.")
    with within("task"):
        return find_card(own_task)


def _task_of(card: Card, description: Mapping[str, Any], settings: Iterable[str]) -> Task:
    changes: dict[str, Any] = {}
    for setting in settings:
        changes = with_setting(changes, setting)
    refuse_unknown(changes, ["task"])
    with within("task"):
        if description["task"] is not None:
            refuse_unknown(changes.get("task", {}), _FILE_OPTIONS)
        return card.kind.parse(description["options"] | changes.get("task", {}))


def _numbered_batches(new: NewData) -> Iterator[Batch]:
    """The file in batches whose `targets` are the steps' numbers in the file, and negative for padding and context."""
    steps = len(new.split.inputs)
    numbered = replace(new.split, targets=np.arange(steps) if new.order is None else new.order)
    # `Batches` takes from an objective only the target that marks a step as unscored, which for classes is negative.
    for indices in Batches(numbered, Classification(steps), Uploader()).by_length:
        yield indices.take()


@torch.no_grad()
def _run(model: TrialModel, new: NewData, decoder: AnswerDecoder) -> tuple[list[Any], list[float] | None]:
    """Each step's answer and, for classes, its probability, in the file's order."""
    steps = len(new.split.inputs)
    answers, probabilities = np.empty(steps, object), np.zeros(steps)
    for inputs, step_numbers, lengths in _numbered_batches(new):
        scored = (step_numbers.flatten() >= 0).nonzero()[:, 0]
        values = decoder.in_own_units(model(inputs, lengths, scored).T)
        in_file = step_numbers.flatten()[scored].numpy()
        answers[in_file] = np.fromiter(decoder.answers(values), object)
        if not decoder.gives_numbers:
            probabilities[in_file] = decoder.probabilities(values)
    return answers.tolist(), None if decoder.gives_numbers else probabilities.tolist()

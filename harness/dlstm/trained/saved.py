"""Finding a trial that has weights, and reading what was saved with them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dlstm.analysis.folders import open_folders
from dlstm.analysis.ranking import ranking, winners
from dlstm.results.reader import Results
from dlstm.spec.fields import fold, whole
from dlstm.support.errors import DlstmError, SpecError


def find_trial(folder: Results | str | Path, trial: int | str) -> tuple[Results, int]:
    """The folder and a trial's number. "best" is the best seed of the configuration that ranks first."""
    [results] = open_folders(folder)
    if fold(trial) != "best":
        return results, whole(1, 10**9)("trial", trial)
    best = winners(ranking(results.trials)).select("best_trial", "variant").rows()
    if not best:
        raise SpecError("trial", "best", "no listed architecture or finalist has ended well yet.")
    if len(best) > 1:
        each = "; ".join(f"{number} for {variant}" for number, variant in best)
        raise SpecError("trial", "best", f"each variant of the task has its own. Give a number: {each}.")
    return results, best[0][0]


def saved_objective(described: Mapping[str, Any]) -> dict[str, Any]:
    """A model's objective, whose `answers` is `number` or `class`. One whose answers dlstm cannot give is refused."""
    objective = dict(described["objective"])
    if "answers" not in objective:  # saved before results format 3
        objective["answers"] = None
        if {"mean", "scale"} <= objective.keys():
            objective["answers"] = "number"
        elif "classes" in objective:
            objective["answers"] = "class"
    if objective["answers"] is None:
        raise DlstmError(
            f"This model was trained with your own objective, {objective['kind']}, and only its code says what the "
            "read-out's values mean. Take the tensors from dlstm.Results(folder).weights(trial), or train again with "
            "dlstm.Regression, dlstm.Classification, or a subclass that changes only the loss."
        )
    return objective

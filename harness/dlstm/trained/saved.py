"""Finding a trial that has weights, and reading what was saved with them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dlstm.analysis.folders import open_folders
from dlstm.analysis.ranking import HAS_SCORE, checked_max_lookahead, ranking, streaming_within, winners
from dlstm.results.reader import Results
from dlstm.spec.fields import fold, whole
from dlstm.support.errors import DlstmError, SpecError


def find_trial(
    folder: Results | str | Path, trial: int | str, max_lookahead: int | str | None = None
) -> tuple[Results, int]:
    """The folder and a trial's number. "best" is the best seed of the configuration that ranks first.

    With `max_lookahead`, only networks that can stream with at most that lookahead count, and any other is refused.
    """
    [results] = open_folders(folder)
    longest = checked_max_lookahead(max_lookahead)
    if fold(trial) != "best":
        number = whole(1, 10**9)("trial", trial)
        if longest is not None:
            _refuse_longer_lookahead(results, number, longest)
        return results, number
    scored = ranking(results.trials).filter(HAS_SCORE)
    best = winners(streaming_within(scored, longest)).select("best_trial", "variant").rows()
    if not best:
        raise SpecError("trial", "best", "no listed architecture or finalist has ended well yet.")
    if len(best) > 1:
        each = "; ".join(f"{number} for {variant}" for number, variant in best)
        raise SpecError("trial", "best", f"each variant of the task has its own. Give a number: {each}.")
    return results, best[0][0]


def _refuse_longer_lookahead(results: Results, trial: int, longest: int) -> None:
    for name, lookahead in results.trials.filter(trial=trial).select("architecture", "lookahead").rows():
        if lookahead is None or lookahead > longest:
            problem = f"is {name}, which cannot stream with a lookahead of {longest}."
            raise SpecError("trial", trial, f"{problem} Give best in its place, or leave out --max-lookahead.")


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

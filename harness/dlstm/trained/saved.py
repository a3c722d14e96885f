"""Finding a trial that has weights."""

from pathlib import Path

from dlstm.analysis.folders import opened
from dlstm.analysis.ranking import ranking, winners
from dlstm.results.reader import Results
from dlstm.spec.fields import fold, whole
from dlstm.support.errors import SpecError


def find_trial(folder: Results | str | Path, trial: int | str) -> tuple[Results, int]:
    """`trial` is a number, or "best": the best seed, on validation, of the configuration that ranks first."""
    [results] = opened(folder)
    if fold(trial) != "best":
        return results, whole(1, 10**9)("trial", trial)
    best = winners(ranking(results.trials)).select("best_trial", "variant").rows()
    if len(best) != 1:
        each = "; ".join(f"{number} for {variant}" for number, variant in best)
        problem = f"each variant of the task has its own. Give a number: {each}." if best else "no trial is ranked yet."
        raise SpecError("trial", "best", problem)
    return results, best[0][0]

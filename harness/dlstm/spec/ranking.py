"""Which trials are ranked, and the one definition of a better score."""

import math

RANKED_ORIGINS = ("listed", "finalist")  # trained in full on fresh seeds


def badness(score: float | None, maximize: bool) -> float:
    """A sort key that puts the best validation score first, and a missing one last."""
    if score is None:
        return math.inf
    return -score if maximize else score

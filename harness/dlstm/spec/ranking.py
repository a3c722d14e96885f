"""Which trials are ranked, and the one definition each of a better score and of a Pareto front."""

import math
from collections.abc import Iterable

RANKED_ORIGINS = ("listed", "finalist")  # trained in full on fresh seeds


def sort_key(score: float | None, maximize: bool) -> float:
    """A sort key that puts the best validation score first, and a missing one last."""
    if score is None:
        return math.inf
    return -score if maximize else score


def on_pareto_front(costs: Iterable[float]) -> list[bool]:
    """Whether each cost is lower than all before it. Give them best score first, and cheapest first in a tie."""
    least = None
    front = []
    for cost in costs:
        is_cheaper = least is None or cost < least
        front.append(is_cheaper)
        if is_cheaper:
            least = cost
    return front

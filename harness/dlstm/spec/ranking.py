"""Which trials are ranked, which of two scores is better, and what a Pareto front is."""

import math
from collections.abc import Iterable

RANKED_ORIGINS = ("listed", "finalist")  # trained in full on fresh seeds


def sort_key(score: float | None, maximize: bool) -> float:
    """Return a sort key that puts the best validation score first, and a missing one last."""
    if score is None:
        return math.inf
    return -score if maximize else score


def on_pareto_front(costs: Iterable[float], noise: float = 0) -> list[bool]:
    """Return whether each cost is lower than all before it, which puts its candidate on the Pareto front.

    Give the candidates' costs with the best score first, and among equal scores with the cheapest first. A cost
    counts as lower only if it is so by more than the share `noise`.
    """
    least = None
    front = []
    for cost in costs:
        is_cheaper = least is None or cost < least * (1 - noise)
        front.append(is_cheaper)
        if is_cheaper:
            least = cost
    return front

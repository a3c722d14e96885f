"""The sentences that say what a ranking shows, and the rules that choose them.

Each function takes the rows of one variant, best first. The sentences about blocks are in `blocks`.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from dlstm.analysis.costs import CostKind
from dlstm.analysis.differences import ALIKE
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import DIRECTION, HAS_SCORE, NEVER_FAILED
from dlstm.analysis.words import listing, shown, with_interval
from dlstm.spec.architecture import BASELINES

_ROUNDING = 1e-6  # a gain over a constant answer that is below this share of its score is rounding error

# By the value of `near_best`.
_TEST_SET_SAYS = {
    "yes": "The test set confirms that it is within the margin.",
    "no": "The test set shows that it is not within the margin.",
    "undecided": "The test set cannot confirm that it is within the margin.",
}


def constant_answer_warnings(ranked: pl.DataFrame) -> list[str]:
    """Return a warning, unless some row has its whole interval ahead of a constant answer's score."""
    scored = ranked.filter(HAS_SCORE)
    constant = pl.col("trivial_score")
    worst_end = pl.when("maximize").then("test_low").otherwise("test_high").fill_null(pl.col("test_score"))
    beats_constant = DIRECTION * (worst_end - constant) > _ROUNDING * constant.abs()
    if scored.is_empty() or scored.select(beats_constant.any()).item():
        return []
    return [
        "No network is clearly better than a constant answer, so their order may mean nothing. Try more seeds, "
        "or sweep into a new folder with more epochs or patience, a smaller batch_size, or other inputs."
    ]


def ranking_sentences(group: pl.DataFrame, margin: Margin, cost: CostKind, score_notes: Sequence[str]) -> list[str]:
    """Return which row of a comparison's group is best, which are worth their cost, and what limits those claims."""
    scored = group.filter(HAS_SCORE)
    if scored.is_empty():
        return ["No trial has a score yet."]
    return [
        *constant_answer_warnings(scored),
        *_winner_sentences(scored),
        *score_notes,
        *_cost_sentences(scored, margin, cost),
        *_caveats(group),
    ]


def lookahead_sentences(group: pl.DataFrame, margin: Margin) -> list[str]:
    """Return how much lookahead the task needs, from a group whose baseline is its best Bi-LSTM, if it has one."""
    warnings = constant_answer_warnings(group)
    if warnings:
        return warnings
    reliable = group.filter(NEVER_FAILED)
    return [*_least_lookahead(reliable, margin), *_against_bidirectional(reliable)]


def _winner_sentences(scored: pl.DataFrame) -> list[str]:
    best = _first(scored)
    alike = _names(scored, pl.col("against_best") == ALIKE, "or")
    better = _names(scored, pl.col("against_best") == "better")
    sentences = [f"{best['name']} ranks first, with a test {best['metric']} of {with_interval(best, 'test_score')}."]
    if alike:
        sentences.append(f"It cannot be told apart from {alike}.")
    if better:
        sentences.append(f"On the test set it is behind {better}.")
    if set(scored["against_best"]) == {"baseline", "worse"}:
        sentences.append("It is better than each of the others.")
    return sentences


def _cost_sentences(scored: pl.DataFrame, margin: Margin, cost: CostKind) -> list[str]:
    front = scored.filter("pareto")
    if len(scored) == 1 or front.is_empty():
        return []
    best = _first(scored)
    label = f"{cost.label} on {best['timed_on']}" if cost.timed else cost.label
    sentences = [f"On the Pareto front of score against {label}: {listing(front['name'].to_list())}."]

    near_best = front.filter(margin.covers(best))
    if near_best.is_empty():
        return sentences
    cheapest = near_best.row(-1, named=True)  # along the front, each row is cheaper than the one before
    if cheapest["config"] == best["config"]:
        sentences.append(f"Nothing cheaper is within a margin of {margin.text(best)} of the best.")
    else:
        sentences.append(
            f"The cheapest within a margin of {margin.text(best)} of the best is {cheapest['name']}: "
            f"{_cost_text(cheapest, cost)} against {_cost_text(best, cost)} in {cost.label}. "
            f"{_TEST_SET_SAYS[cheapest['near_best']]}"
        )
    return sentences


def _cost_text(row: dict[str, Any], cost: CostKind) -> str:
    amount = row[cost.column]
    return "no limit" if amount is None else shown(amount)


def _caveats(group: pl.DataFrame) -> list[str]:
    single_seed = _names(group, pl.col("complete") == 1)
    failing = _names(group, ~NEVER_FAILED)
    untimed = _names(group, pl.col("forward_us").is_null() & HAS_SCORE)
    processor = group["timed_on"][0]
    sentences = []
    if single_seed:
        sentences.append(f"An interval needs two seeds, and there is only one for {single_seed}.")
    if failing:
        sentences.append(f"Ranked last, because some seeds diverged or failed: {failing}.")
    if processor and untimed:
        sentences.append(f"Times are compared on {processor} only, where there are none for {untimed}.")
    return sentences


def _least_lookahead(group: pl.DataFrame, margin: Margin) -> list[str]:
    streaming = group.drop_nulls("lookahead")
    if streaming["lookahead"].n_unique() < 2:
        return []
    best = _first(streaming)
    reference = _lookahead_reference(streaming, margin)
    enough = _first(streaming.filter(margin.covers(reference)).sort("lookahead", maintain_order=True))
    shorter = streaming.filter(pl.col("lookahead") < enough["lookahead"])

    reference_text = "the best streaming network"
    if reference != best:
        reference_text = f"{reference['name']} (the best delay for that wiring)"
    sentences = [
        f"A lookahead of {enough['lookahead']} is the least that comes within {margin.text(reference)} of "
        f"{reference_text}: {enough['name']} has a test {enough['metric']} of {with_interval(enough, 'test_score')}."
    ]
    if not shorter.is_empty():
        row = _first(shorter)
        sentences.append(f"With less lookahead, the best is {with_interval(row, 'test_score')} ({row['name']}).")
    if enough["lookahead"] == streaming["lookahead"].max():
        sentences.append("No longer lookahead was ranked, so more may still help.")
    elif reference != best and best["lookahead"] > enough["lookahead"]:
        sentences.append(
            f"{best['name']} scores better with a lookahead of {best['lookahead']}, "
            "but it differs in more than its lookahead."
        )
    return sentences


def _lookahead_reference(streaming: pl.DataFrame, margin: Margin) -> dict[str, Any]:
    """Return the row that each lookahead is measured against.

    The best row of all may owe its lead to its wiring. So the reference is the best row of the wiring that was ranked
    at the most lookaheads. Only if that wiring still gains at its longest lookahead is it the best row of all.
    """
    by_wiring = streaming.partition_by("pattern", "width", "inputs", "outputs")
    series = max(by_wiring, key=lambda rows: rows["lookahead"].n_unique())
    best_of_series = _first(series)
    enough = series.filter(margin.covers(best_of_series))["lookahead"].min()
    still_gains = enough == series["lookahead"].max()
    return _first(streaming) if still_gains else best_of_series


def _against_bidirectional(group: pl.DataFrame) -> list[str]:
    delayed = group.filter(~pl.col("family").is_in(BASELINES), pl.col("baseline").str.starts_with("bidirectional"))
    if delayed.is_empty():
        return []
    row = _first(delayed)
    difference = with_interval(row, "difference", "+")
    return [f"The best d-LSTM, {row['name']}, differs from {row['baseline']} by {difference}: {row['verdict']}."]


def _first(rows: pl.DataFrame) -> dict[str, Any]:
    return rows.row(0, named=True)


def _names(rows: pl.DataFrame, condition: pl.Expr, conjunction: str = "and") -> str:
    """Return the names of the rows that meet the condition as a list in words, which is empty if none does."""
    return listing(rows.filter(condition)["name"].to_list(), conjunction)

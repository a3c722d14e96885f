"""A user's three questions about one variant of a task, answered in words."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from dlstm.analysis.blocks import BlockFindings
from dlstm.analysis.comparison import Comparison
from dlstm.analysis.conditions import NEVER_FAILED
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import little_learned
from dlstm.analysis.words import with_interval
from dlstm.spec.architecture import BASELINES


def answers(found: Comparison, group: pl.DataFrame, networks: Sequence[BlockFindings]) -> dict[str, list[str]]:
    """`group` is set against its best Bi-LSTM, if it has one."""
    sound = group.filter(NEVER_FAILED)
    delay = little_learned(group) or [*_least_lookahead(sound, found.margin), *_against_bidirectional(sound)]
    every = {
        "How much delay does it need?": delay,
        "Which wiring gives the best score for its cost?": found.findings(group),
        "Which off-diagonal blocks does it need?": [
            f"{network.evidence.row['name']}: {' '.join(network.sentences())}" for network in networks[:2]
        ],
    }
    return {question: sentences for question, sentences in every.items() if sentences}


def _least_lookahead(group: pl.DataFrame, margin: Margin) -> Iterator[str]:
    one_pass = group.drop_nulls("lookahead")
    if one_pass["lookahead"].n_unique() < 2:
        return
    overall = one_pass.row(0, named=True)
    best = _at_a_plateau(one_pass, margin) or overall
    least = one_pass.filter(margin.keeps(best)).sort("lookahead", maintain_order=True).row(0, named=True)
    reference = "the best one-pass network" if best == overall else f"{best['name']} (the best delay for that wiring)"
    yield (
        f"A lookahead of {least['lookahead']} is the least that comes within {margin.in_words(best)} of {reference}:"
        f" {least['name']} has a test {least['metric']} of {with_interval(least, 'test_score')}."
    )
    for shorter in one_pass.filter(pl.col("lookahead") < least["lookahead"]).head(1).to_dicts():
        yield f"With less, the best is {with_interval(shorter, 'test_score')} ({shorter['name']})."
    if least["lookahead"] == one_pass["lookahead"].max():
        yield "No longer lookahead was ranked, so more may still help."
    elif best != overall and overall["lookahead"] > least["lookahead"]:
        yield f"{overall['name']} is ahead with a lookahead of {overall['lookahead']}, but differs in more than that."


def _at_a_plateau(one_pass: pl.DataFrame, margin: Margin) -> dict[str, Any] | None:
    """The best of the network that was ranked at the most lookaheads, if it levels off within them.

    The very best may owe its lead to its wiring, and have been ranked at one lookahead only.
    """
    networks = one_pass.partition_by("pattern", "width", "inputs", "outputs")
    series = max(networks, key=lambda rows: rows["lookahead"].n_unique())
    enough = series.filter(margin.keeps(best := series.row(0, named=True)))["lookahead"].min()
    return best if enough != series["lookahead"].max() else None


def _against_bidirectional(group: pl.DataFrame) -> Iterator[str]:
    delayed = group.filter(~pl.col("family").is_in(BASELINES), pl.col("baseline").str.starts_with("bidirectional"))
    for row in delayed.head(1).to_dicts():
        difference = with_interval(row, "difference", "+")
        yield f"Against {row['baseline']}, the best d-LSTM, {row['name']}, differs by {difference}: {row['verdict']}."

"""`dlstm.answers`: the findings of a results folder as plain data, which `dlstm report --format json` prints."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dlstm.analysis.block_findings import BlockFindings
from dlstm.analysis.blocks import Blocks
from dlstm.analysis.comparison import Comparison, compare
from dlstm.analysis.folders import chosen_labels, open_folders
from dlstm.analysis.lookahead import LookaheadFinding, is_far_better
from dlstm.analysis.ranking import IS_RANKED, Row
from dlstm.analysis.unsettled import OpenPoint, distinct_points
from dlstm.analysis.words import BLOCKS_QUESTION
from dlstm.results.reader import Results

MOST_NETWORKS = 2  # of each variant, in the answer about blocks

_ROW_KEYS = (
    *("name", "architecture", "lookahead", "params", "seeds", "valid_score", "test_score", "test_low", "test_high"),
    *("baseline", "difference", "difference_low", "difference_high", "verdict", "margin", "within_margin"),
)


def answers(
    folder: Results | str | Path,
    *,
    variant: str = "",
    baseline: str | None = None,
    margin: str | float | None = None,
    cost: str | None = None,
) -> list[dict[str, Any]]:
    """Return the answers of a results folder, with one dict for each variant of its task.

    Each has `variant`, `best` (an architecture's name) and `lookahead` (with `at_least` and `enough`), and the evidence
    for them. What the evidence does not support is None. docs/analysis.md describes every key.

    Args:
        folder: A results folder, as a path or as `dlstm.Results`.
        variant: Only the task variants whose label contains this text.
        baseline: What the differences under `ranking` are taken from, as for `dlstm.report`.
        margin: How much worse a score may be and still count as the same, as for `dlstm.compare`.
        cost: The cost for `cheapest` and `pareto_front`, as for `dlstm.compare`.

    Example:
        >>> import dlstm
        >>> [answer] = dlstm.answers("runs/quickstart")
        >>> best, lookahead = answer["best"], answer["lookahead"]
        >>> answer["variant"]
        'sine'
    """
    [results] = open_folders(folder)
    labels = chosen_labels(results, variant)
    comparison = report_comparison(results, baseline, margin, cost)
    blocks = Blocks(results, margin=margin)
    return [_answer(label, comparison, blocks.networks(variant=label, most=MOST_NETWORKS)) for label in labels]


def report_comparison(
    results: Results, baseline: str | None, margin: str | float | None, cost: str | None
) -> Comparison:
    """Return the comparison that a report shows. Its default baseline is the best Bi-LSTM, if there is one."""
    if baseline is None and "bidirectional" in results.trials.filter(IS_RANKED)["family"]:
        baseline = "bidirectional"
    return compare(results, baseline=baseline, margin=margin, cost=cost)


def all_sentences(label: str, comparison: Comparison, networks: Sequence[BlockFindings]) -> dict[str, Sequence[str]]:
    """Return the sentences for each of a user's three questions that has an answer, about one variant."""
    if label not in comparison.findings_by_group:
        return {}
    by_question: dict[str, Sequence[str]] = {**comparison.sentences(label)}
    if networks:
        by_question[BLOCKS_QUESTION] = [f"{network.name}: {' '.join(network.sentences())}" for network in networks]
    return by_question


def all_open_points(label: str, comparison: Comparison, networks: Sequence[BlockFindings]) -> list[OpenPoint]:
    """Return what the answers about one variant leave open. Each command comes once."""
    if label not in comparison.findings_by_group:
        return []
    points = [*comparison.open_points(label), *(point for network in networks for point in network.open_points())]
    return distinct_points(points)


def _answer(label: str, comparison: Comparison, networks: Sequence[BlockFindings]) -> dict[str, Any]:
    findings = comparison.findings_by_group.get(label)
    first = findings.rows[0] if findings else {}
    winner = findings.winner if findings else None
    found = findings.lookahead if findings else None
    series = findings.series_finding if findings else None
    cheapest = findings.cheapest if findings else None
    gap = findings.bidirectional_gap if findings and findings.has_signal else None
    by_question = all_sentences(label, comparison, networks)
    return {
        "variant": label,
        "metric": first.get("metric"),
        "maximize": first.get("maximize"),
        "constant_score": first.get("trivial_score"),
        "best": winner["architecture"] if winner else None,
        "lookahead": {"at_least": found.at_least, "enough": found.enough} if found else None,
        "longest_lookahead": series.longest if series else None,
        "series": _series(found) if found else None,
        "bidirectional_gap": _row(gap) if gap else None,
        "cost": comparison.cost.column,
        "cheapest": cheapest["architecture"] if cheapest else None,
        "pareto_front": [row["architecture"] for row in findings.pareto_front] if findings else [],
        "blocks": [_blocks(network) for network in networks],
        "sentences": [sentence for sentences in by_question.values() for sentence in sentences],
        "unsettled": [point._asdict() for point in all_open_points(label, comparison, networks)],
        "ranking": [_row(row) for row in comparison.table.filter(variant=label).select(_ROW_KEYS).to_dicts()],
    }


def _series(found: LookaheadFinding) -> dict[str, Any]:
    return {
        "tapped": found.series.is_tapped,
        "reference": found.series.reference["architecture"],
        "doubt": found.doubt,
        "got_worse": [row["lookahead"] for row in found.got_worse],
        "bidirectional_far_better": is_far_better(found.bidirectional),
        "members": [_row(row) for row in found.series.members],
    }


def _blocks(network: BlockFindings) -> dict[str, Any]:
    needed = [[list(link) for link in sorted(group)] for group in network.verdicts.needed]
    return {
        "architecture": network.evidence.row["architecture"],
        "needed": needed,
        "sparsest": network.sparsest if network.sparsest_is_shown else None,
    }


def _row(row: Row) -> dict[str, Any]:
    return {key: row[key] for key in _ROW_KEYS}

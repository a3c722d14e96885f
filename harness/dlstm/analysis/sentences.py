"""The findings in words. The sweep's summary, `compare` and the report all print these, and add no claim to them."""

from collections.abc import Iterable, Iterator

from dlstm.analysis.costs import CostKind
from dlstm.analysis.differences import ALIKE
from dlstm.analysis.findings import Findings
from dlstm.analysis.lookahead import LookaheadFinding, is_far_better
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import Row, never_failed
from dlstm.analysis.words import LOOKAHEAD_QUESTION, WIRING_QUESTION, listing, shown, with_interval

_MOST_LOOKAHEADS = 16
_VERDICT_WORDS = {
    "better": "is better than",
    "worse": "is worse than",
    ALIKE: "cannot be told apart from",
    "too few seeds": "has too few seeds to be compared with",
}
_MARGIN_WORDS = {
    "yes": "within the margin",
    "no": "beyond the margin",
    "undecided": "which may or may not be within the margin",
}


def sentences_by_question(findings: Findings) -> dict[str, list[str]]:
    """Return the sentences for each question that has an answer. Those about blocks are in `BlockFindings`."""
    answers = {
        LOOKAHEAD_QUESTION: [*_lookahead_sentences(findings), *_gap_sentences(findings)],
        WIRING_QUESTION: list(_wiring_sentences(findings)),
    }
    return {question: sentences for question, sentences in answers.items() if sentences}


def _lookahead_sentences(findings: Findings) -> Iterator[str]:
    found = findings.series_finding
    if found is None:
        return
    if not findings.has_signal:
        yield (
            f"No lookahead is named, of those up to {found.longest}: the best network is not shown to beat a "
            "constant answer."
        )
        return
    yield _headline(found)
    if is_far_better(found.bidirectional):
        assert found.bidirectional is not None
        yield (
            f"The Bi-LSTM {found.bidirectional['name']} is far better than the best of these networks, by "
            f"{_size_of_difference(found.bidirectional)}. It may use a longer lookahead, or owe that to its wiring."
        )
    yield from _evidence(found, findings.criteria.margin)
    yield from _doubts(found)
    if is_far_better(found.best_streaming):
        row = found.best_streaming
        yield (
            f"{row['name']} is better still, by {_size_of_difference(row)}, with a lookahead of {row['lookahead']}. "
            "It differs from these networks in more than its lookahead."
        )


def _headline(found: LookaheadFinding) -> str:
    tried = f"Of the lookaheads up to {found.longest}"
    if found.enough is None:
        needed = f" At least {found.at_least} is needed." if found.at_least else ""
        return f"{tried}, none is shown to be enough.{needed}"
    if found.enough == 0:
        return f"{tried}, 0 is enough."
    if found.at_least == found.enough:
        return f"{tried}, {found.enough} is needed and is enough."
    if found.at_least == 0:
        return f"{tried}, {found.enough} is enough, but none is shown to be needed."
    return f"{tried}, {found.enough} is enough, and at least {found.at_least} is needed."


def _evidence(found: LookaheadFinding, margin: Margin) -> Iterator[str]:
    series = found.series
    reference = series.reference
    kind = "tapped networks" if series.is_tapped else "plain networks"
    lookaheads = listing([str(lookahead) for lookahead in series.lookaheads], most=_MOST_LOOKAHEADS)
    yield f"That is for {kind} of this size, trained on this much data, at lookaheads {lookaheads}."
    yield (
        f"Their best on validation is {reference['name']}, with a test {reference['metric']} of "
        f"{with_interval(reference, 'test_score')}. The margin is {margin.text(reference['margin'])}."
    )
    rows = [*found.too_short[-1:], *found.undecided[-1:]]
    if found.enough is not None and found.sufficient is not reference:
        rows.append(found.sufficient)
    for row in rows:
        outcome = _MARGIN_WORDS[row["within_margin"]] if never_failed(row) else "but some of its seeds failed"
        yield f"A lookahead of {row['lookahead']} differs from it by {_difference(row)}, {outcome}."


def _doubts(found: LookaheadFinding) -> Iterator[str]:
    worse = listing([str(row["lookahead"]) for row in found.got_worse])
    if found.doubt == "learned nothing":
        yield "None of these networks is chosen, because their best is not shown to beat a constant answer."
    elif found.got_worse:
        yield (
            f"The score gets worse at lookahead {worse}. More lookahead cannot make a task harder, so training fell "
            "short there, and may have missed what that lookahead is worth."
        )
    elif found.doubt is not None:
        yield "Without taps, a score also levels off when the networks fail to learn their delay."


def _gap_sentences(findings: Findings) -> Iterator[str]:
    row = findings.bidirectional_gap
    if row is None or not findings.has_signal:
        return
    sentence = (
        f"The best streaming network, {row['name']}, {_VERDICT_WORDS[row['verdict']]} the best Bi-LSTM, "
        f"{row['baseline']}: it differs by {_difference(row)}"
    )
    if row["verdict"] in ("worse", ALIKE):
        sentence += f", {_MARGIN_WORDS[row['within_margin']]} of {findings.criteria.margin.text(row['margin'])}"
    yield f"{sentence}."


def _wiring_sentences(findings: Findings) -> Iterator[str]:
    if not findings.scored:
        yield "No trial has a score yet."
        return
    if findings.criteria.max_lookahead is not None:
        yield f"Only networks that can stream with a lookahead of at most {findings.criteria.max_lookahead} count here."
    if findings.winner is None:
        best = findings.scored[0]
        yield (
            f"No winner is named. {best['name']} ranks first, but is not shown to beat a constant answer, whose test "
            f"{best['metric']} is {shown(best['trivial_score'])}: it gains {with_interval(best, 'gain', '+')}."
        )
    else:
        yield from _winner_sentences(findings.winner, findings.scored[1:])
    yield from findings.score_notes
    yield from _cost_sentences(findings)
    yield from _reach_sentences(findings)
    yield from _caveats(findings)


def _winner_sentences(winner: Row, others: list[Row]) -> Iterator[str]:
    yield f"{winner['name']} ranks first, with a test {winner['metric']} of {with_interval(winner, 'test_score')}."
    alike = _names((row for row in others if row["verdict"] == ALIKE), "or")
    better = _names(row for row in others if row["verdict"] == "better")
    if alike:
        yield f"It cannot be told apart from {alike}."
    if better:
        yield f"On the test set it is behind {better}."
    if {row["verdict"] for row in others} == {"worse"}:
        yield "It is better than each of the others."


def _cost_sentences(findings: Findings) -> Iterator[str]:
    winner, cheapest, cost = findings.winner, findings.cheapest, findings.criteria.cost
    if winner is None or len(findings.scored) == 1 or not findings.pareto_front:
        return
    label = cost.label
    if cost.timed:
        label += f" on {winner['timed_on']}, where times within {cost.noise:.0%} count as equal"
    yield f"On the Pareto front of score against {label}: {_names(findings.pareto_front)}."
    margin = findings.criteria.margin.text(winner["margin"])
    if cheapest is winner:
        yield f"Nothing cheaper is shown to be within a margin of {margin} of the best."
    elif cheapest is not None:
        yield (
            f"The cheapest that is shown to be within a margin of {margin} of the best is {cheapest['name']}: "
            f"{_cost_text(cheapest, cost)} against {_cost_text(winner, cost)} in {cost.label}. "
            f"Its score differs by {_difference(cheapest)}."
        )


def _reach_sentences(findings: Findings) -> Iterator[str]:
    reach, cost = findings.criteria.reach, findings.criteria.cost
    if reach is None:
        return
    goal = f"a test {findings.scored[0]['metric']} of {reach:g}"
    row = findings.cheapest_that_reaches
    if row is not None:
        yield f"The cheapest that is shown to reach {goal} is {row['name']}: {_cost_text(row, cost)} in {cost.label}."
    else:
        yield f"No network with a known cost and no failed seed is shown to reach {goal}."
    if findings.perhaps_reaching:
        yield f"{_names(findings.perhaps_reaching)} may or may not reach it."


def _caveats(findings: Findings) -> Iterator[str]:
    single_seed = _names(row for row in findings.scored if row["complete"] == 1)
    failing = _names(row for row in findings.rows if not never_failed(row))
    untimed = _names(row for row in findings.scored if row["forward_us"] is None)
    processor = findings.rows[0]["timed_on"]
    if single_seed:
        yield f"An interval needs two seeds, and there is only one for {single_seed}."
    if failing:
        yield f"Ranked last, because some seeds diverged or failed: {failing}."
    if processor and untimed:
        yield f"Times are compared on {processor} only, where there are none for {untimed}."
    if len(findings.scored) > 1 and (findings.scored[0]["test_parts"] or 0) < 2:
        yield "These results have no scores on parts of the test set, so differences allow only for the seeds."


def _cost_text(row: Row, cost: CostKind) -> str:
    if row[cost.column] is not None:
        return shown(row[cost.column])
    return "an unknown amount" if row["cost"] is None else "no limit"


def _difference(row: Row) -> str:
    return with_interval(row, "difference", "+")


def _size_of_difference(row: Row) -> str:
    return _difference(row).lstrip("+-")


def _names(rows: Iterable[Row], conjunction: str = "and") -> str:
    """Return the rows' names as a list in words, which is empty if there are none."""
    return listing([row["name"] for row in rows], conjunction)

"""What the findings leave open, why, and the command that would settle it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from dlstm.analysis.commands import Commands
from dlstm.analysis.differences import ALIKE
from dlstm.analysis.findings import Findings
from dlstm.analysis.lookahead import LookaheadFinding, greatest_loss, is_far_better
from dlstm.analysis.ranking import Row
from dlstm.analysis.words import listing

_USUAL_LOOKAHEADS = [0, 1, 2, 4, 8, 16, 32]
_MOST_IN_A_GAP = 7

Reason = Literal["no tapped series", "longest lookahead", "gap", "seeds", "test data", "still improving", "no study"]


class OpenPoint(NamedTuple):
    """One reason why a question is not settled."""

    reason: Reason
    text: str  # says what is open and what to do
    command: str | None  # does that; None if no command can

    def __str__(self) -> str:
        return f"{self.text}." if self.command is None else f"{self.text}: {self.command}"


class Question(NamedTuple):
    """A question that an interval is too wide to answer."""

    text: str  # continues "... to tell"
    row: Row
    limited_by: str
    settling_margin: float | None = None  # the margin within which the row is shown to be


def open_points(findings: Findings, commands: Commands) -> list[OpenPoint]:
    """Return what one group's findings leave open. Each reason comes once."""
    if not findings.scored:
        return []
    return [
        *_missing_networks(findings, commands),
        *_wide_intervals(list(_undecided_questions(findings)), commands),
        *_short_training(findings, commands),
    ]


def distinct_points(points: Iterable[OpenPoint]) -> list[OpenPoint]:
    """Return the points without any whose command an earlier one has."""
    distinct: dict[str, OpenPoint] = {}
    for point in points:
        distinct.setdefault(point.command or point.text, point)
    return list(distinct.values())


def _missing_networks(findings: Findings, commands: Commands) -> Iterator[OpenPoint]:
    found = findings.series_finding
    if found is None or (not found.series.is_tapped and found.doubt):
        lookaheads = _USUAL_LOOKAHEADS if found is None else sorted({0, *found.series.lookaheads})
        entry = {"family": "tapped", "lookahead": lookaheads}
        text = "To measure the lookahead that is needed, add tapped networks, which do not have to learn their delay"
        yield OpenPoint(
            "no tapped series", text, commands.more_architectures([entry], lookaheads[-1], findings.rows[0])
        )
        return
    if not findings.has_signal:
        return

    def adding(lookaheads: list[int]) -> str | None:
        entries = found.series.sweep_entries(lookaheads)
        return commands.more_architectures(entries, lookaheads[-1], found.series.reference)

    if found.enough in (None, found.longest) or is_far_better(found.bidirectional):
        text = f"A lookahead beyond {found.longest} may help. To find out, add longer ones"
        yield OpenPoint("longest lookahead", text, adding([2 * found.longest]))
    untried = _untried(found)
    if untried:
        span = str(untried[0]) if len(untried) == 1 else f"from {untried[0]} to {untried[-1]}"
        step = -(-len(untried) // _MOST_IN_A_GAP)
        text = f"No lookahead {'of ' if len(untried) == 1 else ''}{span} was tried. To narrow the range, fill that gap"
        yield OpenPoint("gap", text, adding(list(untried[step - 1 :: step])))


def _untried(found: LookaheadFinding) -> range:
    """Return the lookaheads just above those that are too short, if the next member is shown to be enough."""
    if found.enough is None or found.undecided:
        return range(0)
    return range(found.at_least, found.enough)


def _undecided_questions(findings: Findings) -> Iterator[Question]:
    best = findings.scored[0]
    if findings.winner is None and best["gain"] > 0:
        yield Question(f"whether {best['name']} beats a constant answer", best, "test data")

    found = findings.lookahead
    if found is not None and found.enough is not None:
        rows = [row for row in found.undecided if row["within_margin"] == "undecided"]
        if rows:
            text = f"whether a lookahead of {listing([str(row['lookahead']) for row in rows], 'or')} is enough"
            yield Question(text, rows[-1], rows[-1]["limited_by"], max(greatest_loss(row) or 0 for row in rows))

    if findings.winner is not None:
        close = [row for row in findings.scored if row["verdict"] in (ALIKE, "too few seeds")]
        for row in [*findings.perhaps_cheaper, *close]:
            if row["within_margin"] == "undecided":
                text = f"whether {row['name']} is within the margin of the best"
                yield Question(text, row, row["limited_by"], greatest_loss(row))
                break
    for row in findings.perhaps_reaching[:1]:
        yield Question(f"whether {row['name']} reaches {findings.criteria.reach:g}", row, row["reach_limited_by"])


def _wide_intervals(questions: Sequence[Question], commands: Commands) -> Iterator[OpenPoint]:
    for_seeds = [question for question in questions if question.limited_by == "seeds"]
    if for_seeds:
        text = f"There are too few seeds to tell {_either(for_seeds)}. Train more"
        yield OpenPoint("seeds", text, commands.more_seeds(for_seeds[0].row))

    for_data = [question for question in questions if question.limited_by == "test data"]
    if for_data:
        yield too_little_test_data(for_data, commands, "compare")


def too_little_test_data(questions: Sequence[Question], commands: Commands, asked_in: str) -> OpenPoint:
    """Return the point about questions that more seeds cannot settle. `asked_in` is the command that states them."""
    text = f"There is too little test data to tell {_either(questions)}, and more seeds would help little"
    command = commands.more_test_data(questions[0].row)
    if command is not None:
        return OpenPoint("test data", f"{text}. Test on more", command)
    margin = max(question.settling_margin or 0 for question in questions)
    if margin > 0:
        command = commands.wider_margin(asked_in, margin)
        return OpenPoint("test data", f"{text}. Get more data, or accept a wider margin", command)
    return OpenPoint("test data", f"{text}. Get more data", None)


def _either(questions: Sequence[Question]) -> str:
    return ", or ".join(question.text for question in questions)


def _short_training(findings: Findings, commands: Commands) -> Iterator[OpenPoint]:
    """Yield a point if a network that the answers rest on was still improving when its epochs ran out."""
    rows = [findings.scored[0]]
    found = findings.lookahead
    if found is not None:
        rows += [*found.too_short[-1:], *found.undecided, found.sufficient, found.series.members[-1]]
    improving = {row["name"]: row for row in rows if row["still_improving"]}
    if improving:
        verb = "was" if len(improving) == 1 else "were"
        text = f"{listing(list(improving), most=2)} {verb} still improving at the last epoch, so the answers may change"
        longest_trained = max(improving.values(), key=lambda row: row["max_epochs"])
        yield OpenPoint("still improving", f"{text}. Train longer", commands.more_epochs(longest_trained))

"""What the scores of one group of configurations show, as data. Every sentence about them comes from here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import polars as pl

from dlstm.analysis.costs import CostKind, cost_amount
from dlstm.analysis.differences import Differences
from dlstm.analysis.lookahead import LookaheadFinding
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import Row, never_failed
from dlstm.analysis.series import Series, choose_series
from dlstm.spec.ranking import on_pareto_front


@dataclass(frozen=True)
class Criteria:
    """What a user asks of the networks."""

    margin: Margin
    cost: CostKind
    max_lookahead: int | None = None
    reach: float | None = None


@dataclass(frozen=True)
class Findings:
    """What is shown about one group: a variant of a task, or a part of one."""

    rows: Sequence[Row]  # those that the criteria allow, best first, each compared with the first
    criteria: Criteria
    score_notes: Sequence[str]
    has_signal: bool  # whether the best row of all, allowed or not, beats a constant answer
    series_finding: LookaheadFinding | None  # None without a series. Without a signal it only guides the advice
    bidirectional_gap: Row | None  # the best streaming network that is allowed, compared with the best Bi-LSTM

    @cached_property
    def scored(self) -> list[Row]:
        """The rows that have a score."""
        return [row for row in self.rows if row["test_score"] is not None]

    @property
    def winner(self) -> Row | None:
        """The best row on validation, if it is shown to beat a constant answer."""
        return self.scored[0] if self.scored and self.scored[0]["beats_constant"] else None

    @property
    def lookahead(self) -> LookaheadFinding | None:
        """How much lookahead the task needs, or None if there is no series or no signal."""
        return self.series_finding if self.has_signal else None

    @property
    def pareto_front(self) -> list[Row]:
        """The rows that are worth their cost. There are none without a winner."""
        return [row for row in self.scored if row["pareto"]] if self.winner else []

    @cached_property
    def cheapest(self) -> Row | None:
        """The cheapest row that is shown to be within the margin of the winner, which itself counts."""
        if self.winner is None:
            return None
        return _cheapest(
            [row for row in self.scored if row["beats_constant"] and _is_near_best(row)], self.criteria.cost
        )

    @property
    def perhaps_cheaper(self) -> list[Row]:
        """The rows on the front that cost less than `cheapest`, and may or may not be within the margin."""
        if self.cheapest is None:
            return []
        return [row for row in self._cheaper(self.pareto_front, self.cheapest) if row["within_margin"] == "undecided"]

    @cached_property
    def cheapest_that_reaches(self) -> Row | None:
        """The cheapest row that is shown to reach the score that the user asked for."""
        if self.criteria.reach is None:
            return None
        return _cheapest([row for row in self.scored if row["reaches"] == "yes"], self.criteria.cost)

    @property
    def perhaps_reaching(self) -> list[Row]:
        """The rows that may or may not reach that score, and cost less than any that is shown to."""
        if self.criteria.reach is None:
            return []
        undecided = [row for row in self.scored if row["reaches"] == "undecided"]
        if self.cheapest_that_reaches is None:
            return undecided
        return self._cheaper(undecided, self.cheapest_that_reaches)

    def _cheaper(self, rows: Sequence[Row], other: Row) -> list[Row]:
        """The rows that cost less than `other` by more than the noise in measuring that cost."""
        noise = self.criteria.cost.noise * other["cost"]
        return [row for row in rows if row["cost"] is not None and row["cost"] < other["cost"] - noise]


def findings_by_group(
    allowed: pl.DataFrame, differences: Differences, criteria: Criteria, score_notes: Mapping[str, Sequence[str]]
) -> dict[str, Findings]:
    """Return the findings of each group. `allowed` has the rows that meet the criteria, compared with their best."""
    every_row = _by_group(differences.ranked.drop_nulls("test_score"))
    allowed_rows = _by_group(allowed.with_columns(cost=cost_amount(criteria.cost)))
    lookaheads = _lookahead_findings(every_row, differences)
    gaps = _bidirectional_gaps(allowed_rows, every_row, differences)
    return {
        group: Findings(
            rows=rows,
            criteria=criteria,
            score_notes=score_notes.get(rows[0]["variant"], []),
            has_signal=group in every_row and every_row[group][0]["beats_constant"],
            series_finding=lookaheads.get(group),
            bidirectional_gap=gaps.get(group),
        )
        for group, rows in allowed_rows.items()
    }


def _lookahead_findings(by_group: Mapping[str, list[Row]], differences: Differences) -> dict[str, LookaheadFinding]:
    chosen = {group: series for group, rows in by_group.items() if (series := choose_series(rows))}
    references: dict[str, str] = {}
    for group, series in chosen.items():
        rivals = [_best(by_group[group], streaming=True), _best(by_group[group], streaming=False)]
        references |= {row["config"]: series.reference["config"] for row in [*series.members, *rivals] if row}
    compared = _by_group(_compared(references, differences))

    findings = {}
    for group, series in chosen.items():
        rows = compared[group]
        by_config = {row["config"]: row for row in rows}
        best_streaming = _best(rows, streaming=True)
        assert best_streaming is not None
        members = [by_config[row["config"]] for row in series.members]
        findings[group] = LookaheadFinding(Series(members), _best(rows, streaming=False), best_streaming)
    return findings


def _bidirectional_gaps(
    allowed: Mapping[str, list[Row]], every_row: Mapping[str, list[Row]], differences: Differences
) -> dict[str, Row]:
    references = {}
    for group, rows in every_row.items():
        streaming = _best(allowed.get(group, []), streaming=True)
        bidirectional = _best(rows, streaming=False)
        if streaming and bidirectional:
            references[streaming["config"]] = bidirectional["config"]
    return {row["group"]: row for row in _compared(references, differences).to_dicts()}


def _compared(references: Mapping[str, str], differences: Differences) -> pl.DataFrame:
    """Return the rows whose `config` is a key of `references`, each compared with the row that its value names."""
    rows = differences.ranked.filter(pl.col("config").is_in(list(references)))
    return differences.from_rows(rows, pl.col("config").replace(references))


def _by_group(rows: pl.DataFrame) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows.to_dicts():
        groups.setdefault(row["group"], []).append(row)
    return groups


def _best(rows: Sequence[Row], *, streaming: bool) -> Row | None:
    """Return the first streaming network, or the first Bi-LSTM, that has a score."""
    scored = (row for row in rows if row["test_score"] is not None)
    return next((row for row in scored if (row["family"] != "bidirectional") == streaming), None)


def _is_near_best(row: Row) -> bool:
    return row["verdict"] == "baseline" or row["within_margin"] == "yes"


def _cheapest(rows: Sequence[Row], cost: CostKind) -> Row | None:
    """Return the row with the least known cost, among those that never failed. Of equals, it is the first."""
    usable = [row for row in rows if row["cost"] is not None and never_failed(row)]
    front = list(compress(usable, on_pareto_front((row["cost"] for row in usable), cost.noise)))
    return front[-1] if front else None

"""`dlstm.compare`: architectures ranked, with intervals, differences from a baseline, and cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from dlstm.analysis.commands import Commands
from dlstm.analysis.costs import COSTS, CostKind, pareto_front
from dlstm.analysis.differences import Differences
from dlstm.analysis.findings import Criteria, Findings, findings_by_group
from dlstm.analysis.folders import CombinedFolders, Folders, like_for_like, open_folders
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import (
    BEST_FIRST,
    DESCRIPTION,
    IS_RANKED,
    IS_USABLE,
    VARIANT_ORDER,
    checked_max_lookahead,
    matching_name,
    ranking,
    streaming_within,
    with_names,
    with_rank,
    with_still_improving,
)
from dlstm.analysis.sampling import PartScores
from dlstm.analysis.sentences import sentences_by_question
from dlstm.analysis.unsettled import OpenPoint, open_points
from dlstm.results.reader import reading
from dlstm.spec.fields import choice, number
from dlstm.support.errors import SpecError, suggestion

_MOST_SUGGESTED = 20


@dataclass(frozen=True)
class Comparison:
    """The configurations of some results folders, ranked and compared. `dlstm.compare` returns it.

    Attributes:
        table: One row for each configuration, best first within each value of the column `group`.
        criteria: The margin, the cost and any limits, as they were asked for.
        score_notes: For each variant's label, what a reader of its scores must know, such as a class that training
            never saw.
    """

    table: pl.DataFrame
    criteria: Criteria
    score_notes: Mapping[str, Sequence[str]]
    _against_best: pl.DataFrame = field(repr=False)  # `table`, with the best of each group as the baseline
    _differences: Differences = field(repr=False)
    _commands: Commands = field(repr=False)

    @property
    def margin(self) -> Margin:
        """How much worse a score may be and still count as the same."""
        return self.criteria.margin

    @property
    def cost(self) -> CostKind:
        """The kind of cost that the column `pareto` is about."""
        return self.criteria.cost

    @cached_property
    def findings_by_group(self) -> dict[str, Findings]:
        """What each group shows, as data. The keys are the values of the column `group`."""
        return findings_by_group(self._against_best, self._differences, self.criteria, self.score_notes)

    def groups(self) -> list[pl.DataFrame]:
        """Return the rows of `table` as one frame for each group. Only rows of one group can be compared."""
        return self.table.partition_by("group")

    def findings(self, group: pl.DataFrame) -> list[str]:
        """Return what a group shows in sentences, and then what it leaves open.

        Args:
            group: One of the frames that `groups` returns.

        Example:
            >>> import dlstm
            >>> comparison = dlstm.compare("runs/quickstart")
            >>> [group] = comparison.groups()
            >>> any("ranks first" in sentence for sentence in comparison.findings(group))
            True
        """
        label = group["group"][0]
        stated = [sentence for sentences in self.sentences(label).values() for sentence in sentences]
        return [*stated, *map(str, self.open_points(label))]

    def sentences(self, label: str) -> dict[str, list[str]]:
        """Return what a group shows, as sentences under each question that they answer.

        Args:
            label: A value of the column `group`.

        Example:
            >>> import dlstm
            >>> list(dlstm.compare("runs/quickstart").sentences("sine"))
            ['How much lookahead does it need?', 'Which wiring gives the best score for its cost?']
        """
        return sentences_by_question(self.findings_by_group[label])

    def open_points(self, label: str) -> list[OpenPoint]:
        """Return what a group leaves open. Each point has a `reason`, a `text` and a `command` that would settle it.

        Args:
            label: A value of the column `group`.

        Example:
            >>> import dlstm
            >>> commands = [point.command for point in dlstm.compare("runs/quickstart").open_points("sine")]
        """
        return open_points(self.findings_by_group[label], self._commands)


def compare(
    folders: Folders,
    *,
    baseline: str | None = None,
    by: str | Sequence[str] = (),
    margin: str | float | None = None,
    cost: str | None = None,
    max_lookahead: int | str | None = None,
    reach: float | str | None = None,
) -> Comparison:
    """Return a comparison of the listed architectures and the finalists of one or several results folders.

    They are ranked by their mean validation score. Intervals and differences are those of the test score.

    Args:
        folders: A results folder or several, as paths or as `dlstm.Results`. Rows of different folders share a group
            only if their task, its options, its metric and its data are the same.
        baseline: What the differences are taken from: an architecture's name, or a family for its best member. By
            default it is the best of each group.
        by: Columns of the table `trials`, such as `learning_rate`. Each variant of a task is a group, and these split
            it further.
        margin: How much worse a score may be and still count as the same: 0.003 in the score's units, or "5%" of the
            baseline's score. By default it is 1% to 10% of the baseline's gain over a constant answer.
        cost: The cost for the Pareto front: `params`, `flops`, `forward`, `training`, `stream`, `memory` or `wait`. By
            default it is `forward`, or `params` if nothing was timed.
        max_lookahead: Rank only the networks that can stream with at most this lookahead. Any other may still be the
            baseline.
        reach: A test score. The findings then name the cheapest network that is shown to reach it.

    Example:
        >>> import dlstm
        >>> comparison = dlstm.compare("runs/quickstart", baseline="bidirectional", margin="5%")
        >>> scores = comparison.table.select("architecture", "test_score", "test_low", "test_high", "verdict")
        >>> comparison.table.filter(verdict="baseline")["family"].to_list()
        ['bidirectional']
    """
    sources = open_folders(folders)
    parsed_margin = Margin.parse(margin)
    if isinstance(by, str):
        by = [by]
    if cost is not None:
        cost = choice(*COSTS)("cost", cost)
    longest = checked_max_lookahead(max_lookahead)
    goal = None if reach is None else number(-1e300, 1e300)("reach", reach)

    def read() -> tuple[CombinedFolders, list[pl.DataFrame]]:
        combined = like_for_like(sources)
        tables = combined.tables
        return combined, pl.collect_all([tables["trials"].filter(IS_RANKED), tables["test_parts"]])

    combined, (trials, parts) = reading(sources, read)
    ranked = with_still_improving(_grouped(with_names(ranking(trials)), trials, by), trials)
    differences = Differences.of(ranked, PartScores.of(trials, parts, combined.constant_parts), parsed_margin)
    if cost is None:
        cost = "forward" if ranked["forward_us"].count() else "params"
    criteria = Criteria(parsed_margin, COSTS[cost], longest, goal)

    allowed = with_rank(streaming_within(differences.ranked, longest), "group")
    front = pareto_front(allowed.filter(IS_USABLE), criteria.cost, "group")
    allowed = allowed.with_columns(pareto=pl.col("config").is_in(front))
    if goal is not None:
        allowed = differences.from_score(allowed, goal)
    best = pl.col("config").filter(pl.col("test_score").is_not_null()).first().over("group")
    against_best = differences.from_rows(allowed, best)
    table = against_best if baseline is None else differences.from_rows(allowed, _baseline_config(ranked, baseline))
    table = table.with_columns(against_best=against_best["verdict"], near_best=against_best["within_margin"])
    return Comparison(table, criteria, combined.score_notes, against_best, differences, Commands(sources))


def _grouped(ranked: pl.DataFrame, trials: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Return the ranking with the column `group`: the variant's label, and the value of each column in `by`."""
    columns = [_grouping_column(typed, trials) for typed in by]
    label_parts = [pl.col("variant")]
    for column in columns:
        values = trials.select("config", value=column).unique()
        ranked = ranked.join(values, "config", maintain_order="left")
        ranked = ranked.with_columns(pl.col("value").alias(column)).drop("value")
        # A variant has one value of each task option, and its label already has those that vary.
        if not column.startswith("task"):
            label_parts.append(f"{column}=" + pl.col(column).cast(str).fill_null("none"))
    ranked = ranked.with_columns(group=pl.concat_str(label_parts, separator=", "))
    return ranked.sort(*map(pl.col, columns), VARIANT_ORDER, nulls_last=True, maintain_order=True)


def _grouping_column(typed: str, trials: pl.DataFrame) -> str:
    """Return the column of `trials` that a user means. A task's option may be given without its `task_`."""
    usable = [name for name in trials.columns if name in DESCRIPTION or name.startswith("task_")]
    column = typed.strip().lower()
    if column not in trials.columns:
        column = f"task_{column}"
    if column not in trials.columns:
        raise SpecError("by", typed, f"is not a column of trials. {suggestion(typed, usable)}")
    if trials.select("config", value=column).unique()["config"].is_duplicated().any():
        problem = f"differs between the seeds of one configuration. Use one of: {', '.join(usable)}."
        raise SpecError("by", typed, problem)
    return column


def _baseline_config(ranked: pl.DataFrame, baseline: str) -> pl.Expr:
    """Return for each row the best `config` of its variant that `baseline` names, or null if there is none."""
    matches = matching_name(ranked, baseline)
    if matches.is_empty() and not ranked.is_empty():
        families = ranked["family"].unique().sort()
        architectures = ranked["architecture"].unique(maintain_order=True).head(_MOST_SUGGESTED)
        remedy = suggestion(baseline, [*families, *architectures])
        raise SpecError("baseline", baseline, f"is not among the results. {remedy}")
    best = matches.sort(BEST_FIRST, nulls_last=True).unique("variant", keep="first")
    return pl.col("variant").replace_strict(best["variant"], best["config"], default=None)

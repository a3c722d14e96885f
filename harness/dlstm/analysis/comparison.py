"""`dlstm.compare`: architectures ranked, with intervals, differences from a baseline, and cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from dlstm.analysis.answers import ranking_sentences
from dlstm.analysis.costs import COSTS, CostKind, pareto_front
from dlstm.analysis.differences import mean_part_scores, with_differences
from dlstm.analysis.folders import Folders, like_for_like, open_folders
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import (
    BEST_FIRST,
    DESCRIPTION,
    IS_RANKED,
    NEVER_FAILED,
    VARIANT_ORDER,
    matching_name,
    ranking,
    with_names,
    with_rank,
)
from dlstm.results.reader import reading
from dlstm.spec.fields import choice
from dlstm.support.errors import SpecError, suggestion

_MOST_SUGGESTED = 20


@dataclass(frozen=True)
class Comparison:
    """The configurations of some results folders, ranked and compared. `dlstm.compare` returns it.

    Attributes:
        table: One row for each configuration, best first within each value of the column `group`.
        margin: How much worse a score may be and still count as the same.
        cost: The kind of cost that the column `pareto` is about.
        score_notes: For each variant's label, what a reader of its scores must know, such as a class that training
            never saw.
    """

    table: pl.DataFrame
    margin: Margin
    cost: CostKind
    score_notes: Mapping[str, Sequence[str]]

    def groups(self) -> list[pl.DataFrame]:
        """Return the rows of `table` as one frame for each group. Only rows of one group can be compared."""
        return self.table.partition_by("group")

    def findings(self, group: pl.DataFrame) -> list[str]:
        """Return what a group shows, in sentences.

        Args:
            group: One of the frames that `groups` returns.

        Example:
            >>> import dlstm
            >>> comparison = dlstm.compare("runs/quickstart")
            >>> [group] = comparison.groups()
            >>> any("ranks first" in sentence for sentence in comparison.findings(group))
            True
        """
        notes = [note for label in group["variant"].unique() for note in self.score_notes.get(label, [])]
        return ranking_sentences(group, self.margin, self.cost, notes)


def compare(
    folders: Folders,
    *,
    baseline: str | None = None,
    by: str | Sequence[str] = (),
    margin: str | float | None = None,
    cost: str | None = None,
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
            baseline's score. By default it is 1% of the baseline's gain over a constant answer.
        cost: The cost for the Pareto front: `params`, `flops`, `forward`, `training`, `stream`, `memory` or `wait`. By
            default it is `forward`, or `params` if nothing was timed.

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

    def read() -> tuple[pl.DataFrame, pl.DataFrame, dict[str, list[str]]]:
        tables, score_notes = like_for_like(sources)
        trials, parts = pl.collect_all([tables["trials"].filter(IS_RANKED), mean_part_scores(tables)])
        return trials, parts, score_notes

    trials, parts, score_notes = reading(sources, read)
    ranked = _grouped(with_names(ranking(trials)), trials, by)
    if cost is None:
        cost = "forward" if ranked["forward_us"].count() else "params"

    against_best = with_differences(ranked, pl.col("config").first().over("group"), parts, parsed_margin)
    table = against_best
    if baseline is not None:
        table = with_differences(ranked, _baseline_config(ranked, baseline), parts, parsed_margin)
    front = pareto_front(ranked.filter(NEVER_FAILED), COSTS[cost], "group")
    table = with_rank(table, "group").with_columns(
        pareto=pl.col("config").is_in(front),
        against_best=against_best["verdict"],
        near_best=against_best["within_margin"],
    )
    return Comparison(table, parsed_margin, COSTS[cost], score_notes)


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

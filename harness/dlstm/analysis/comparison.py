"""`dlstm.compare`: architectures ranked, with intervals, differences from a baseline, and cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from dlstm.analysis.conditions import HAS_SCORE, NEVER_FAILED
from dlstm.analysis.costs import COSTS, Cost, on_the_front
from dlstm.analysis.differences import ALIKE, against, mean_parts
from dlstm.analysis.folders import Folders, like_for_like, opened
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import IS_RANKED, SORT_KEY, called, little_learned, named, ranking
from dlstm.analysis.words import listing, shown, with_interval
from dlstm.results.reader import reading
from dlstm.spec.fields import choice
from dlstm.support.errors import SpecError, suggestion


@dataclass(frozen=True)
class Comparison:
    table: pl.DataFrame  # one row for each configuration, best first within each `group`
    margin: Margin
    cost: Cost

    def groups(self) -> list[pl.DataFrame]:
        return self.table.partition_by("group")

    def findings(self, group: pl.DataFrame) -> list[str]:
        """What one of the `groups` shows, in sentences."""
        if (scored := group.filter(HAS_SCORE)).is_empty():
            return ["No trial has ended well yet."]
        return [*little_learned(scored), *_merit(scored), *self._price(scored), *_caveats(group)]

    def _price(self, scored: pl.DataFrame) -> Iterator[str]:
        front, best = scored.filter("pareto"), scored.row(0, named=True)
        if len(scored) == 1 or front.is_empty():
            return
        device = f" on {best['timed_on']}" * self.cost.timed
        yield f"On the Pareto front against {self.cost.words}{device}: {listing(front['name'].to_list())}."
        margin = self.margin.in_words(best)
        for cheapest in front.filter(self.margin.keeps(best)).tail(1).to_dicts():
            if cheapest["config"] == best["config"]:
                yield f"Nothing cheaper is within a margin of {margin} of the best."
            else:
                costs = (
                    shown("no limit" if row[self.cost.column] is None else row[self.cost.column])
                    for row in (cheapest, best)
                )
                yield (
                    f"The cheapest within a margin of {margin} of the best is {cheapest['name']}: "
                    f"{' against '.join(costs)} in {self.cost.words}. "
                    f"The test set {_AGREEMENT[cheapest['near_best']]}."
                )


_AGREEMENT = {
    "yes": "confirms that it is that close",
    "no": "shows that it is not that close",
    "undecided": "cannot confirm that it is that close",
}


def compare(
    folders: Folders,
    *,
    baseline: str | None = None,
    by: str | Sequence[str] = (),
    margin: str | float | None = None,
    cost: str | None = None,
) -> Comparison:
    """Compare the listed architectures and finalists of one or several results folders.

    `baseline` is a family or an architecture's name; by default it is the best. Each variant of a task is a group,
    which the columns in `by` split further.
    """
    sources, allowed, by = opened(folders), Margin.parse(margin), [by] if isinstance(by, str) else list(by)
    paid = None if cost is None else COSTS[choice(*COSTS)("cost", cost)]

    def read() -> list[pl.DataFrame]:
        tables = like_for_like(sources)
        return pl.collect_all([tables["trials"].filter(IS_RANKED), mean_parts(tables)])

    trials, parts = reading(sources, read)
    ranked = _grouped(named(ranking(trials)), trials, by)
    paid = paid or COSTS["forward" if ranked["forward_us"].count() else "params"]
    to_best = against(ranked.with_columns(rival=pl.col("config").first().over("group")), ranked, parts, allowed)
    table = to_best if baseline is None else against(_with_rival(ranked, baseline), ranked, parts, allowed)
    table = table.drop("rival").with_columns(
        rank=pl.int_range(1, pl.len() + 1).over("group"),
        pareto=on_the_front(paid, "group"),
        against_best=to_best["verdict"],
        near_best=to_best["within_margin"],
    )
    return Comparison(table, allowed, paid)


def _grouped(ranked: pl.DataFrame, trials: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    columns = []
    for typed in by:
        column = f"task_{name}" if (name := typed.strip().lower()) not in trials.columns else name
        if column not in trials.columns:
            raise SpecError("by", typed, f"is not a column of trials. {suggestion(typed, trials.columns)}")
        values = trials.select("config", value=column).unique()
        if values["config"].is_duplicated().any():
            raise SpecError("by", typed, "differs between the seeds of one configuration. Use an option or a field.")
        ranked = ranked.drop(column, strict=False).join(
            values.rename({"value": column}), "config", maintain_order="left"
        )
        columns.append(column)
    # A variant already has one value of each task option, and its label has those that vary.
    splits = [f"{each}=" + pl.col(each).cast(str).fill_null("none") for each in columns if not each.startswith("task")]
    order = [pl.col(each) for each in columns]
    return ranked.with_columns(group=pl.concat_str("variant", *splits, separator=", ")).sort(
        *order, pl.col("first_trial").min().over("variant"), nulls_last=True, maintain_order=True
    )


def _with_rival(ranked: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """In each variant, the best configuration that `baseline` names."""
    matches = called(ranked, baseline)
    if matches.is_empty() and not ranked.is_empty():
        known = [*ranked["family"].unique().sort(), *ranked["architecture"].unique(maintain_order=True).head(20)]
        raise SpecError("baseline", baseline, f"is not among the results. {suggestion(baseline, known)}")
    best = matches.sort(~NEVER_FAILED, SORT_KEY, nulls_last=True).unique("variant", keep="first")
    return ranked.join(best.select("variant", rival="config"), "variant", "left", maintain_order="left")


def _merit(scored: pl.DataFrame) -> Iterator[str]:
    best: dict[str, Any] = scored.row(0, named=True)
    yield f"{best['name']} ranks first, with a test {best['metric']} of {with_interval(best, 'test_score')}."
    verdicts = {key: rows["name"].to_list() for (key,), rows in scored.group_by("against_best", maintain_order=True)}
    if ALIKE in verdicts:
        yield f"It cannot be told apart from {listing(verdicts[ALIKE], 'or')}."
    if "better" in verdicts:
        yield f"On the test set it is behind {listing(verdicts['better'])}."
    if len(scored) > 1 and verdicts.keys() == {"baseline", "worse"}:
        yield "It is better than each of the others."


def _caveats(group: pl.DataFrame) -> Iterator[str]:
    def names(condition: pl.Expr) -> str:
        return listing(group.filter(condition)["name"].to_list())

    if alone := names(pl.col("complete") == 1):
        yield f"An interval needs two seeds, and there is one for {alone}."
    if failing := names(~NEVER_FAILED):
        yield f"Ranked last, because some seeds diverged or failed: {failing}."
    if (device := group["timed_on"][0]) and (untimed := names(pl.col("forward_us").is_null() & HAS_SCORE)):
        yield f"Times are compared on {device} only, where there are none for {untimed}."

"""Plots of scores. Each takes rows of a comparison's table, best first."""

from itertools import combinations

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlstm.analysis.costs import CAN_STREAM, COSTS, CostKind, pareto_front
from dlstm.analysis.lookahead import LookaheadFinding
from dlstm.analysis.ranking import IS_USABLE
from dlstm.report.canvas import (
    FAMILY_COLOURS,
    MOST_POINTS,
    PALETTE,
    fit_scale,
    heat_map,
    legend_above,
    needs_log_scale,
    panels,
)
from dlstm.spec.architecture import BASELINES

_MOST_LABELLED_POINTS = 8
_MOST_KINDS = 8
_MOST_STEP_TICKS = 9
_SHADE_OVERHANG = 0.25  # so that a range of one lookahead has a width
_IS_BASELINE = pl.col("family").is_in(BASELINES)


def against_delay(ranked: pl.DataFrame, found: LookaheadFinding | None = None) -> Figure | None:
    """Return the test score against the lookahead, and against the delay if that differs. None without a d-LSTM."""
    delayed = ranked.filter(~_IS_BASELINE)
    if delayed.is_empty():
        return None
    columns = ["lookahead"]
    if (delayed["delay"] != delayed["lookahead"]).any():
        columns.append("delay")
    figure, all_axes = panels(len(columns), width=6.6 if len(columns) == 1 else 4.4, height=3.4)
    for axes, column in zip(all_axes, columns, strict=True):
        draw_against(axes, ranked, column)
    if found is not None:
        _draw_series(all_axes[0], found)
    legend_above(figure, 3 + len(columns))
    return figure


def draw_against(axes: Axes, ranked: pl.DataFrame, column: str) -> None:
    """Draw the best of each family at each value of `column`, and the best of each baseline as a level band."""
    for row in ranked.filter(_IS_BASELINE).unique("family", keep="first", maintain_order=True).to_dicts():
        colour = FAMILY_COLOURS[row["family"]]
        axes.axhline(row["test_score"], color=colour, lw=1, ls="--", label=row["architecture"])
        if row["test_low"] is not None:
            axes.axhspan(row["test_low"], row["test_high"], color=colour, alpha=0.15, lw=0)
    has_own_taps = (pl.col("input_taps") > 1) | ((pl.col("output_taps") > 1) & (pl.col("family") != "tapped"))
    delayed = ranked.filter(~_IS_BASELINE).with_columns(has_own_taps=has_own_taps)
    best = delayed.unique(["family", "has_own_taps", column], keep="first").sort("family", "has_own_taps", column)
    for (family, with_taps), rows in best.group_by("family", "has_own_taps", maintain_order=True):
        half = (rows["test_high"] - rows["test_score"]).fill_null(0)
        style, label = ("s:", f"{family}, other taps") if with_taps else ("o-", family)
        colour = FAMILY_COLOURS[family]
        axes.errorbar(rows[column], rows["test_score"], half, fmt=style, ms=4, color=colour, label=label)
    axes.set(xlabel=f"{column} (steps)", ylabel=f"test {ranked['metric'][0]}")
    _fit_steps_axis(axes, best[column].unique().sort().to_list())
    scores = ranked["test_score"].to_numpy()
    fit_scale(axes.yaxis, scores)
    if needs_log_scale(scores):  # an interval may reach below zero
        axes.set_ylim(bottom=scores.min() / 3)


def against_cost(ranked: pl.DataFrame, chosen: CostKind) -> Figure | None:
    """Return the validation score against size, time and the chosen cost, with the Pareto fronts. None for one row."""
    if len(ranked) < 2:
        return None
    costs = [COSTS[name] for name in ("params", "forward", "training")]
    if chosen not in costs:
        costs[-1] = chosen
    costs = [cost for cost in costs if ranked[cost.column].count()]
    figure, all_axes = panels(len(costs), width=3.3)
    for axes, cost in zip(all_axes, costs, strict=True):
        _draw_against_cost(axes, ranked.drop_nulls(cost.column), cost)
    all_axes[0].set_ylabel(f"validation {ranked['metric'][0]}")
    legend_above(figure, len(FAMILY_COLOURS))
    return figure


def learning_curves(ranked: pl.DataFrame, curves: pl.DataFrame) -> Figure:
    """Return the rows' learning curves, from the mean `train_loss` and `valid_score` by `config` and `epoch`."""
    labels = {"train_loss": "training loss", "valid_score": f"validation {ranked['metric'][0]}"}
    figure, all_axes = panels(len(labels))
    for axes, (column, label) in zip(all_axes, labels.items(), strict=True):
        for colour, row in zip(PALETTE, ranked.to_dicts(), strict=False):
            curve = curves.filter(config=row["config"]).sort("epoch")
            marker = "." if len(curve) < 4 else ""  # a line through one point would not show
            axes.plot(curve["epoch"], curve[column], color=colour, marker=marker, label=row["name"])
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        fit_scale(axes.yaxis, curves[column])
    legend_above(figure, 3)
    return figure


def best_of_each_kind(ranked: pl.DataFrame) -> pl.DataFrame:
    """Return the best row of each `kind` in each variant.

    A kind is an architecture's name without its width, since the width that fits a budget changes with the task.
    """
    kind = pl.col("architecture").str.replace(r"-(\d+)x\d+", "-${1}")
    return ranked.with_columns(kind=kind).unique(["variant", "kind"], keep="first", maintain_order=True)


def commonest_kinds(by_kind: pl.DataFrame) -> list[str]:
    """Return the kinds that the most variants have, in order of family and size."""
    counts = by_kind.group_by("kind").agg(pl.len(), pl.col("family", "layers", "delay").first())
    commonest = counts.top_k(_MOST_KINDS, by=["len", "kind"])
    return commonest.sort("family", "layers", "delay", "kind")["kind"].to_list()


def over_task_options(by_kind: pl.DataFrame) -> Figure | None:
    """Return a heat map of the test score for each kind, if the variants form a grid over two of the task's options."""
    options = _grid_options(by_kind)
    if options is None:
        return None
    down, across = options
    row_values = by_kind[down].unique().sort().to_list()
    column_values = by_kind[across].unique().sort().to_list()
    scores = by_kind["test_score"].to_numpy()
    scale = LogNorm if needs_log_scale(scores) else Normalize
    norm = scale(scores.min(), scores.max())
    colour_map = "Blues" if by_kind["maximize"][0] else "Blues_r"  # darker is better
    kinds = commonest_kinds(by_kind)
    figure, all_axes = panels(len(kinds), 2.9, 2.5, across=4)
    for axes, kind in zip(all_axes, kinds, strict=True):
        values = np.full((len(row_values), len(column_values)), np.nan)
        for row, column, score in by_kind.filter(kind=kind).select(down, across, "test_score").rows():
            values[row_values.index(row), column_values.index(column)] = score
        heat_map(axes, values, across=column_values, down=row_values, norm=norm, colour_map=colour_map, digits=3)
        axes.set(title=kind, xlabel=across.removeprefix("task_"), ylabel=down.removeprefix("task_"))
    return figure


def _draw_series(axes: Axes, found: LookaheadFinding) -> None:
    """Ring the networks that the lookahead is judged on, and shade the range in which the need is shown to lie."""
    scores = [row["test_score"] for row in found.series.members]
    axes.plot(found.series.lookaheads, scores, "o", ms=9, mfc="none", color="black", mew=0.8, label="the series")
    if found.enough is not None:
        ends = found.at_least - _SHADE_OVERHANG, found.enough + _SHADE_OVERHANG
        axes.axvspan(*ends, color="black", alpha=0.07, lw=0, label="the need lies here")


def _fit_steps_axis(axes: Axes, steps: list[int]) -> None:
    """Space the x axis by doublings if the steps are few and far apart, as 0, 1, 2, 4, 8, 16 and 32 are."""
    if 3 <= len(steps) <= _MOST_STEP_TICKS and steps[-1] > 3 * len(steps):
        axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
        ticks = sorted({0, *steps})
        axes.set_xticks(ticks, [str(tick) for tick in ticks])
        axes.set_xlim(-0.5, 1.3 * steps[-1])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_against_cost(axes: Axes, ranked: pl.DataFrame, cost: CostKind) -> None:
    is_on_front = pl.col("config").is_in(pareto_front(ranked.filter(IS_USABLE), cost, "variant"))
    front = ranked.filter(is_on_front)
    streaming = front.filter(CAN_STREAM)
    axes.step(streaming[cost.column], streaming["valid_score"], where="pre", color="#bbbbbb", lw=1, zorder=1)
    step = len(ranked) // MOST_POINTS + 1
    points = ranked.filter(is_on_front | (pl.int_range(pl.len()) % step == 0))
    for (family,), rows in points.sort("family").group_by("family", maintain_order=True):
        axes.scatter(rows[cost.column], rows["valid_score"], 18, FAMILY_COLOURS[family], label=family)
    for row in front.head(_MOST_LABELLED_POINTS).to_dicts():
        point = row[cost.column], row["valid_score"]
        axes.annotate(f"#{row['rank']}", point, (3, 3), textcoords="offset points", size=7.5)
    axes.set_xlabel(cost.label)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    fit_scale(axes.xaxis, ranked[cost.column])
    fit_scale(axes.yaxis, ranked["valid_score"])


def _grid_options(rows: pl.DataFrame) -> tuple[str, str] | None:
    """Return two columns of task options that tell all the variants apart, while neither does so alone."""
    variants = rows["variant"].n_unique()
    options = [name for name in rows.columns if name.startswith("task_") and 1 < rows[name].n_unique() < variants]
    pairs = [pair for pair in combinations(options, 2) if rows.n_unique(pair) == variants]
    return pairs[-1] if pairs else None

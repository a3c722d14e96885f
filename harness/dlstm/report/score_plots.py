"""Plots of scores. Each takes rows of a comparison's table."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlstm.analysis.costs import COSTS, on_the_front
from dlstm.report.canvas import COLOURS, PALETTE, fit_scale, heat_map, panels, spans_decades
from dlstm.spec.architecture import BASELINES

_MOST_POINTS = 400
_MOST_LINES = 8
_MOST_MAPS = 8


def against_delay(ranked: pl.DataFrame) -> Figure | None:
    """The best of each family at each delay and lookahead, over the best of each baseline as a band."""
    is_baseline = pl.col("family").is_in(BASELINES)
    if (delayed := ranked.filter(~is_baseline)).is_empty():
        return None
    columns = ["lookahead"] + ["delay"] * (delayed["delay"] != delayed["lookahead"]).any()
    figure, each = panels(len(columns))
    for axes, column in zip(each, columns, strict=True):
        draw_against(axes, ranked, column)
    figure.legend(*each[0].get_legend_handles_labels(), loc="outside upper center", ncols=3 * len(columns))
    return figure


def draw_against(axes: Axes, ranked: pl.DataFrame, column: str) -> None:
    is_baseline = pl.col("family").is_in(BASELINES)
    for row in ranked.filter(is_baseline).unique("family", keep="first", maintain_order=True).to_dicts():
        axes.axhline(row["test_score"], color=COLOURS[row["family"]], lw=1, ls="--", label=row["architecture"])
        if row["test_low"] is not None:
            axes.axhspan(row["test_low"], row["test_high"], color=COLOURS[row["family"]], alpha=0.15, lw=0)
    best = ranked.filter(~is_baseline).unique(["family", column], keep="first").sort("family", column)
    for (family,), rows in best.group_by("family", maintain_order=True):
        half = (rows["test_high"] - rows["test_score"]).fill_null(0)
        axes.errorbar(rows[column], rows["test_score"], half, fmt="o-", ms=4, color=COLOURS[family], label=family)
    axes.set(xlabel=f"{column} (steps)", ylabel=f"test {ranked['metric'][0]}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    fit_scale(axes.yaxis, scores := ranked["test_score"].to_numpy())
    if spans_decades(scores):  # an interval may reach below zero
        axes.set_ylim(bottom=scores.min() / 3)


def pareto(ranked: pl.DataFrame) -> Figure | None:
    if len(ranked) < 2:
        return None
    costs = [COSTS[name] for name in ("params", "forward", "training") if ranked[COSTS[name].column].count()]
    figure, each = panels(len(costs), width=3.3)
    for axes, cost in zip(each, costs, strict=True):
        rows = ranked.with_columns(pareto=on_the_front(cost, "variant")).drop_nulls(cost.column)
        front = rows.filter("pareto")
        shown = rows.filter(pl.col("pareto") | (pl.int_range(pl.len()) % (len(rows) // _MOST_POINTS + 1) == 0))
        axes.step(front[cost.column], front["valid_score"], where="pre", color="#bbbbbb", lw=1, zorder=1)
        for (family,), part in shown.sort("family").group_by("family", maintain_order=True):
            axes.scatter(part[cost.column], part["valid_score"], 18, COLOURS[family], label=family)
        for row in front.head(_MOST_LINES).to_dicts():
            place = row[cost.column], row["valid_score"]
            axes.annotate(f"#{row['rank']}", place, (3, 3), textcoords="offset points", size=7.5)
        axes.set_xlabel(cost.words)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        fit_scale(axes.xaxis, rows[cost.column])
        fit_scale(axes.yaxis, rows["valid_score"])
    each[0].set_ylabel(f"validation {ranked['metric'][0]}")
    figure.legend(*each[0].get_legend_handles_labels(), loc="outside upper center", ncols=8)
    return figure


def learning_curves(ranked: pl.DataFrame, curves: pl.DataFrame) -> Figure:
    """`curves` has the mean `train_loss` and `valid_score` by `config` and `epoch`."""
    figure, each = panels(2)
    for axes, column in zip(each, ("train_loss", "valid_score"), strict=True):
        for colour, row in zip(PALETTE, ranked.to_dicts(), strict=False):
            curve = curves.filter(config=row["config"]).sort("epoch")
            axes.plot(curve["epoch"], curve[column], color=colour, marker="." * (len(curve) < 4), label=row["name"])
        axes.set(xlabel="epoch", ylabel="training loss" if axes is each[0] else f"validation {ranked['metric'][0]}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        fit_scale(axes.yaxis, curves[column])
    figure.legend(*each[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def by_kind(ranked: pl.DataFrame) -> pl.DataFrame:
    """The best of each `kind` in each variant: a name without the width, which follows the task's inputs."""
    kind = pl.col("architecture").str.replace(r"-(\d+)x\d+", "-${1}")
    return ranked.with_columns(kind=kind).unique(["variant", "kind"], keep="first", maintain_order=True)


def commonest(kinds: pl.DataFrame) -> list[str]:
    """The kinds that the most variants have, in order of family and size."""
    counted = kinds.group_by("kind").agg(pl.len(), pl.col("family", "layers", "delay").first())
    return counted.top_k(_MOST_MAPS, by=["len", "kind"]).sort("family", "layers", "delay", "kind")["kind"].to_list()


def over_the_grid(kinds: pl.DataFrame) -> Figure | None:
    """A heat map for each kind of architecture, where the variants of one task form a grid over two options."""
    options = [name for name in kinds.columns if name.startswith("task_") and kinds[name].n_unique() > 1]
    pairs = ((one, other) for index, one in enumerate(options) for other in options[index + 1 :])
    variants = kinds["variant"].n_unique()
    grid = [
        (a, b) for a, b in pairs if kinds.n_unique([a, b]) == variants > max(kinds[a].n_unique(), kinds[b].n_unique())
    ]
    if not grid:
        return None
    (down, across), scores = grid[-1], kinds["test_score"].to_numpy()
    norm = (LogNorm if spans_decades(scores) else Normalize)(scores.min(), scores.max())
    rows, columns = (kinds[name].unique().sort().to_list() for name in (down, across))
    shown = commonest(kinds)
    figure, each = panels(len(shown), 2.9, 2.5, across=4)
    for axes, kind in zip(each, shown, strict=True):
        values = np.full((len(rows), len(columns)), np.nan)
        for row, column, score in kinds.filter(kind=kind).select(down, across, "test_score").rows():
            values[rows.index(row), columns.index(column)] = score
        heat_map(axes, values, columns, rows, norm, "Blues" if kinds["maximize"][0] else "Blues_r", 3)
        axes.set(title=kind, xlabel=across.removeprefix("task_"), ylabel=down.removeprefix("task_"))
    return figure

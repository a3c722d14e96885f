"""Draws the manual's pictures into docs/images, from the folders of the sweeps in docs/paper.md.

python benchmarks/figures.py runs

A picture whose sweep has no folder there is left as it is.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

import dlstm
from dlstm.report.block_plots import draw_wiring
from dlstm.report.canvas import FAMILY_COLOURS, PALETTE, fit_scale, legend_above, panels, rendered, styled
from dlstm.report.score_plots import draw_against
from dlstm.spec.pattern import EMPTY

IMAGES = Path(__file__).parents[1] / "docs/images"
BLOCK_COLOURS = {"empty": "#f4f4f4", "stack": "#c9d8e8", "skip": "#9fd0a6", "feedback": "#dfa9c8"}


def block_role(cell: str, target: int, source: int) -> str:
    """Return the key in BLOCK_COLOURS for one cell of a pattern."""
    if cell == EMPTY:
        return "empty"
    if target > source + 1:
        return "skip"
    if target < source:
        return "feedback"
    return "stack"


def families() -> Figure:
    """Return each family's pattern above its wiring."""
    names = ["constrained", "skip", "feedback", "gated-feedback"]
    figure, all_axes = panels(8, 2.5, 2.5, across=4)
    for name, pattern_axes, wiring_axes in zip(names, all_axes[:4], all_axes[4:], strict=True):
        architecture = dlstm.Architecture(name, width=32, delay=2)
        cells = architecture.pattern.split("/")
        colours = np.zeros((3, 3))
        for target, source in np.ndindex(3, 3):
            cell = cells[target][source]
            colours[target, source] = list(BLOCK_COLOURS).index(block_role(cell, target, source))
            pattern_axes.text(source, target, cell, ha="center", va="center", size=12)
        pattern_axes.imshow(colours, ListedColormap(list(BLOCK_COLOURS.values())), vmin=0, vmax=3)
        pattern_axes.set(title=name, xticks=range(3), yticks=range(3), xticklabels="123", yticklabels="123")
        pattern_axes.set(xlabel="source layer", ylabel="target layer")
        draw_wiring(wiring_axes, vars(architecture) | {"input_size": 1, "architecture": ""})
    return figure


def by_delay(table: pl.DataFrame) -> Figure:
    """Return the test score against the delay, with a panel for each variant."""
    groups = table.partition_by("variant")
    figure, all_axes = panels(len(groups), 3.3 if len(groups) > 1 else 4.6, 2.9)
    for axes, group in zip(all_axes, groups, strict=True):
        draw_against(axes, group, "delay")
        if "task_treebank" in group.columns:
            axes.set_title(group["task_treebank"][0])
    legend_above(figure, 3)
    return figure


def tagging(table: pl.DataFrame) -> Figure:
    """Return the accuracy against the delay, with the one-layer Bi-LSTM as the baseline of every panel."""
    return by_delay(table.filter(layers=1))


def reversal(table: pl.DataFrame) -> Figure:
    """Return the accuracy against the delay, with the most that each delay allows."""
    figure = by_delay(table)
    length, symbols = table.select("task_length", "task_vocabulary").row(0)
    delays = np.arange(length)
    share_seen = np.minimum(length, (length + delays + 1) // 2) / length  # the other symbols can only be guessed
    bound = 1 / symbols + (1 - 1 / symbols) * share_seen
    marks = figure.axes[0].plot(delays, bound, "_", color="black", ms=14, label="bound")
    figure.axes[0].legend(handles=marks, loc="center left")
    return figure


def draw_with_intervals(axes: Axes, rows: pl.DataFrame, column: str, **style: Any) -> None:
    """Draw the test score against a column, with its 95% intervals."""
    axes.errorbar(rows[column], rows["test_score"], rows["test_high"] - rows["test_score"], ms=4, **style)


def sine(table: pl.DataFrame) -> Figure:
    """Return the error against the steps of the future that the target depends on, with a panel for each gamma."""
    groups = table.sort("task_gamma", "task_future").partition_by("task_gamma")
    figure, all_axes = panels(len(groups), 3.2, 2.9)
    for axes, group in zip(all_axes, groups, strict=True):
        for rows in group.sort("architecture", maintain_order=True).partition_by("architecture"):
            colour = FAMILY_COLOURS[rows["family"][0]]
            style = "o-" if rows["layers"][0] == 1 else "s--"
            draw_with_intervals(axes, rows, "task_future", fmt=style, color=colour, label=rows["architecture"][0])
        constant = group.unique("task_future", maintain_order=True)
        axes.plot(constant["task_future"], constant["trivial_score"], ":", color="black", label="a constant answer")
        axes.set(
            title=f"gamma {group['task_gamma'][0]:g}", xlabel="future (steps)", ylabel=f"test {group['metric'][0]}"
        )
        fit_scale(axes.yaxis, [*group["test_score"], *group["trivial_score"]])
    legend_above(figure, 3)
    return figure


def wiring(table: pl.DataFrame) -> Figure:
    """Return each family's difference from the baseline, with a panel for each variant."""
    groups = table.partition_by("variant")
    figure, all_axes = panels(len(groups), 3.4, 2.2)
    for axes, group in zip(all_axes, groups, strict=True):
        rows = group.filter(pl.col("verdict") != "baseline").sort("family")
        half = rows["difference_high"] - rows["difference"]
        axes.errorbar(rows["difference"], rows["family"], xerr=half, fmt="o", color=PALETTE[0])
        axes.axvline(0, color="black", lw=0.8)
        axes.set(title=group["task"][0], xlabel=f"difference in test {group['metric'][0]}")
        axes.margins(y=0.25)
        axes.locator_params("x", nbins=4)
    return figure


if __name__ == "__main__":
    runs = Path(sys.argv[1])
    with styled():
        figures = {"families": families()}
        if (runs / "wiring").exists():
            figures["wiring"] = wiring(dlstm.compare(runs / "wiring", baseline="constrained").table)
        for name, draw in {"reversal": reversal, "sine": sine, "masked-lm": by_delay, "pos": tagging}.items():
            folder = runs / f"paper-{name}-small"
            if folder.exists():
                figures[f"paper-{name}"] = draw(dlstm.compare(folder).table)
        for name, figure in figures.items():
            (IMAGES / f"{name}.png").write_bytes(rendered(figure, "png"))

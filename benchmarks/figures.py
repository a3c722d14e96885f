"""Draws the manual's pictures into docs/images, from the folders of the sweeps in docs/paper.md.

python benchmarks/figures.py runs
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.colors import ListedColormap

import dlstm
from dlstm.report.block_plots import draw_wiring
from dlstm.report.canvas import COLOURS, PALETTE, fit_scale, panels, rendered, styled
from dlstm.report.score_plots import draw_against

IMAGES = Path(__file__).parents[1] / "docs/images"


def families():
    """Each family's pattern above its wiring."""
    names = ["constrained", "skip", "feedback", "gated-feedback"]
    figure, each = panels(8, 2.5, 2.5, across=4)
    for name, grid, wiring in zip(names, each[:4], each[4:], strict=True):
        architecture = dlstm.Architecture(name, width=32, delay=2)
        rows = architecture.pattern.split("/")
        # Empty, the two bands that are always there, skips, and feedback.
        kinds = [
            [(cell != ".") * (1 + (i > j + 1) + 2 * (i < j)) for j, cell in enumerate(row)]
            for i, row in enumerate(rows)
        ]
        grid.imshow(kinds, ListedColormap(["#f4f4f4", "#c9d8e8", "#9fd0a6", "#dfa9c8"]), vmin=0, vmax=3)
        for i, j in np.ndindex(3, 3):
            grid.text(j, i, rows[i][j], ha="center", va="center", size=12)
        grid.set(title=name, xticks=range(3), yticks=range(3), xticklabels="123", yticklabels="123")
        grid.set(xlabel="source layer", ylabel="target layer")
        draw_wiring(wiring, vars(architecture) | {"input_size": 1, "architecture": ""})
    return figure


def by_delay(table, title="task_treebank"):
    groups = table.partition_by("variant")
    figure, each = panels(len(groups), 3.3 if len(groups) > 1 else 4.6, 2.9)
    for axes, group in zip(each, groups, strict=True):
        draw_against(axes, group, "delay")
        axes.set_title(group[title][0] if title in group.columns else "")
    figure.legend(*each[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def reversal(table):
    figure, (length, symbols) = by_delay(table), table.select("task_length", "task_vocabulary").row(0)
    delays = np.arange(length)
    bound = 1 / symbols + (1 - 1 / symbols) * np.minimum(length, (length + delays + 1) // 2) / length
    figure.axes[0].plot(delays, bound, "_", color="black", ms=14, label="bound")
    figure.axes[0].legend(handles=figure.axes[0].lines[-1:], loc="center left")
    return figure


def bars(axes, rows, column, **style):
    axes.errorbar(rows[column], rows["test_score"], rows["test_high"] - rows["test_score"], ms=4, **style)


def sine(table):
    figure, each = panels(table["task_gamma"].n_unique(), 3.2, 2.9)
    for axes, group in zip(each, table.sort("task_gamma", "task_future").partition_by("task_gamma"), strict=True):
        for rows in group.sort("family", maintain_order=True).partition_by("family"):
            bars(axes, rows, "task_future", fmt="o-", color=COLOURS[rows["family"][0]], label=rows["architecture"][0])
        constant = group.unique("task_future", maintain_order=True)
        axes.plot(constant["task_future"], constant["trivial_score"], ":", color="black", label="a constant answer")
        axes.set(title=f"gamma {group['task_gamma'][0]:g}", xlabel="future (steps)", ylabel="test mse")
        fit_scale(axes.yaxis, [*group["test_score"], *group["trivial_score"]])
    figure.legend(*each[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def wiring(table):
    figure, each = panels(table["variant"].n_unique(), 3.4, 2.2)
    for axes, group in zip(each, table.partition_by("variant"), strict=True):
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
        figures = {
            "families": families(),
            "wiring": wiring(dlstm.compare(runs / "wiring", baseline="constrained").table),
        }
        for name, draw in {"reversal": reversal, "sine": sine, "masked-lm": by_delay, "pos": by_delay}.items():
            figures[f"paper-{name}"] = draw(dlstm.compare(runs / f"paper-{name}-small").table)
        for name, figure in figures.items():
            (IMAGES / f"{name}.png").write_bytes(rendered(figure, "png"))

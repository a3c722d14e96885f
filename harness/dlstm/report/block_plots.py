"""Plots of what is inside the trained networks."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from dlstm.analysis.band import GROUPS
from dlstm.report.canvas import PALETTE, heat_map, panels
from dlstm.results.reader import architecture_of
from dlstm.spec.pattern import is_extra
from dlstm.spec.wiring import INPUT

_MOST_PIXELS = 256
_MOST_CURVES = 12


def block_maps(blocks: pl.DataFrame, growth: pl.DataFrame | None = None) -> Figure:
    """From one configuration's mean `rms` and `ablation` by `source` and `target`, and its `rms` by `epoch` too."""
    growing = growth is not None and not growth.is_empty()
    figure, each = panels(2 + growing, 3.2, 2.8)
    layers = range(1, max(blocks["target"]) + 1)
    for axes, column, title in (each[0], "rms", "RMS of the weights"), (each[1], "ablation", "rise in loss if zeroed"):
        values = np.full((len(layers), len(layers)), np.nan)
        values[blocks["target"].to_numpy() - 1, blocks["source"].to_numpy() - 1] = blocks[column].to_numpy()
        top = np.nanmax(values, initial=1e-9)
        heat_map(
            axes,
            values,
            layers,
            layers,
            PowerNorm(0.5, 0, top) if column == "ablation" else Normalize(0, top),
            "Blues",
            2,
        )
        axes.set(title=title, xlabel="source layer", ylabel="target layer")
    if growth is not None and growing:
        colours, curves = cycle(PALETTE), growth.partition_by("source", "target", as_dict=True)
        for (source, target), curve in list(curves.items())[: 4 * _MOST_CURVES]:
            if is_extra(target, source):
                each[2].plot(curve["epoch"], curve["rms"], color=next(colours), label=f"{source} to {target}")
            else:
                each[2].plot(curve["epoch"], curve["rms"], color="#cccccc", zorder=1)
        each[2].set(title="growth (grey: not extra)", xlabel="epoch", ylabel="RMS")
        each[2].xaxis.set_major_locator(MaxNLocator(5, integer=True))
        handles, labels = each[2].get_legend_handles_labels()
        figure.legend(handles[:_MOST_CURVES], labels[:_MOST_CURVES], loc="outside right center")
    return figure


def winner(row: Mapping[str, Any], strengths: NDArray[Any] | None) -> Figure:
    """Its wiring, and any recurrent matrix."""
    figure, each = panels(1 + (strengths is not None), 3.8, 3.2)
    draw_wiring(each[0], row)
    if strengths is not None:
        _draw_matrix(each[1], strengths, row["layers"])
        each[1].set(title="recurrent matrix", xlabel="source unit", ylabel="target unit")
    return figure


def ordered_matrix(strengths: NDArray[Any]) -> Figure:
    figure, [axes] = panels(1, 3.8, 3.2)
    _draw_matrix(axes, strengths, GROUPS)
    axes.set(xlabel="source unit, by lag", ylabel="target unit, by lag")
    return figure


def draw_wiring(axes: Axes, row: Mapping[str, Any]) -> None:
    """Layers from the bottom up, with skips on the right and feedback on the left. A gated link is dashed."""
    layers, both_ways = row["layers"], row["family"] == "bidirectional"
    stand_in = dict(row, family="stacked") if both_ways else row
    [wiring] = architecture_of(stand_in).wirings(row["input_size"])
    late = f", {row['delay']} step{'s' * (row['delay'] > 1)} late" * bool(row["delay"])
    units = f"{row['width']} units" + " each way" * both_ways
    texts = {INPUT: "input", **{n: f"layer {n + 1}: {units}" for n in range(layers)}, layers: f"read-out{late}"}
    boxes = {}
    for place, text in texts.items():
        box = {"boxstyle": "round,pad=0.4", "fc": "#e6eef6" if 0 <= place < layers else "white", "ec": "#555555"}
        boxes[place] = axes.text(0, place, text, ha="center", va="center", bbox=box, size=min(9, 70 / layers))
    arrows = [(span.source, span.target, bool(span.gate)) for span in wiring.spans if span.source != span.target]
    for source, target, gated in arrows + [(layer, layers, False) for layer in wiring.output_layers]:
        straight, upward = target == source + 1, target > source
        start, end = ((0.5, 1), (0.5, 0)) if straight else ((upward, 0.5),) * 2  # on the edges of the boxes
        arrow = {
            "arrowstyle": "-|>",
            "connectionstyle": f"arc3,rad={0 if straight else 0.7}",
            "color": "#555555" if straight else PALETTE[1 if upward else 2],
            "linestyle": "--" if gated else "-",
            "shrinkA": 5,
            "shrinkB": 5,
        }
        axes.annotate("", end, start, boxes[target], boxes[source], arrow)
    axes.set(xlim=(-1.3, 1.3), ylim=(-1.5, layers + 0.5), title=row["architecture"])
    axes.set_axis_off()


def _draw_matrix(axes: Axes, strengths: NDArray[Any], groups: int) -> None:
    size, step = len(strengths), -(-len(strengths) // _MOST_PIXELS)
    extent, top = (0, size, size, 0), np.nanpercentile(strengths, 99.5)
    image = axes.imshow(strengths[::step, ::step], "Blues", vmin=0, vmax=top, extent=extent, interpolation="none")
    for edge in np.ceil(np.arange(1, groups) * size / groups):
        axes.axhline(edge, color="#555555", lw=0.5)
        axes.axvline(edge, color="#555555", lw=0.5)
    axes.spines[:].set_visible(True)
    axes.figure.colorbar(image, label="RMS over the four gates", shrink=0.8)

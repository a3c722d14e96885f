"""Plots of what is inside the trained networks: their wiring, their blocks and their recurrent matrices."""

import math
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from dlstm.analysis.matrices import UNIT_GROUPS
from dlstm.report.canvas import PALETTE, heat_map, panels
from dlstm.results.reader import architecture_of
from dlstm.spec.pattern import is_extra
from dlstm.spec.wiring import INPUT

_MOST_PIXELS = 256  # along one side of a matrix
_MOST_CURVES = 48
_MOST_IN_LEGEND = 12
_LINE_COLOUR = "#555555"
_SKIP_COLOUR = PALETTE[1]
_FEEDBACK_COLOUR = PALETTE[2]


def block_maps(blocks: pl.DataFrame, growth: pl.DataFrame | None = None) -> Figure:
    """Return heat maps of one configuration's blocks, and the curves of their growth if that is given.

    `blocks` has the mean `rms` and `ablation` by `source` and `target`. `growth` has `rms` by `epoch` as well.
    """
    if growth is None or growth.is_empty():
        figure, axes = panels(2, 3.2, 2.8)
    else:
        figure, axes = panels(3, 3.2, 2.8)
        _draw_growth(axes[2], growth)
    _draw_blocks(axes[0], blocks, "rms", "RMS of the weights")
    _draw_blocks(axes[1], blocks, "ablation", "rise in loss if zeroed")
    return figure


def winner(row: Mapping[str, Any], strengths: NDArray[Any] | None) -> Figure:
    """Return a picture of a network's wiring, beside its recurrent matrix if that is given."""
    figure, axes = panels(1 if strengths is None else 2, 3.8, 3.2)
    draw_wiring(axes[0], row)
    if strengths is not None:
        _draw_matrix(axes[1], strengths, row["layers"])
        axes[1].set(title="recurrent matrix", xlabel="source unit", ylabel="target unit")
    return figure


def ordered_matrix(strengths: NDArray[Any]) -> Figure:
    """Return a picture of a recurrent matrix whose units are sorted by lag."""
    figure, [axes] = panels(1, 3.8, 3.2)
    _draw_matrix(axes, strengths, UNIT_GROUPS)
    axes.set(xlabel="source unit, by lag", ylabel="target unit, by lag")
    return figure


def draw_wiring(axes: Axes, row: Mapping[str, Any]) -> None:
    """Draw layers from the bottom up, with skips on the right and feedback on the left. A gated link is dashed."""
    layers = row["layers"]
    units = f"{row['width']} units"
    input_taps, output_taps = row["input_taps"], row["output_taps"]
    if row["family"] == "bidirectional":
        units += " each way"
        row = {**row, "family": "stacked"}  # each direction is wired as a stack
    [wiring] = architecture_of(row).wirings(row["input_size"])

    labels = {INPUT: "input" if input_taps == 1 else f"delay line: {input_taps} input taps"}
    labels.update({layer: f"layer {layer + 1}: {units}" for layer in range(layers)})
    labels[layers] = _read_out_label(row["delay"]) if output_taps == 1 else f"delay line: {output_taps} output taps"
    lines = {}  # by each delay line's height, the ends of the arrow on its outer side
    if input_taps > 1:
        labels[INPUT - 1] = "input"
        lines[INPUT] = (INPUT - 1, INPUT)
    if output_taps > 1:
        labels[layers + 1] = _read_out_label(row["delay"])
        lines[layers] = (layers, layers + 1)
    boxes = {}
    for height, label in labels.items():
        fill = "#e6eef6" if 0 <= height < layers else "white"
        if height in lines:
            fill = "#fde9dc"
        outline = {"boxstyle": "round,pad=0.4", "fc": fill, "ec": _LINE_COLOUR}
        boxes[height] = axes.text(0, height, label, ha="center", va="center", bbox=outline, size=min(9, 70 / layers))

    for span in wiring.spans:
        if span.source != span.target:
            _draw_arrow(axes, boxes, span.source, span.target, gated=bool(span.gate))
    for layer in wiring.output_layers:
        _draw_arrow(axes, boxes, layer, layers, gated=False)
    for source, target in lines.values():
        _draw_arrow(axes, boxes, source, target, gated=False)
    axes.set(xlim=(-1.3, 1.3), ylim=(min(labels) - 0.5, max(labels) + 0.5), title=row["architecture"])
    axes.set_axis_off()


def _read_out_label(delay: int) -> str:
    if delay == 0:
        return "read-out"
    if delay == 1:
        return "read-out, 1 step late"
    return f"read-out, {delay} steps late"


def _draw_arrow(axes: Axes, boxes: Mapping[int, Text], source: int, target: int, *, gated: bool) -> None:
    # The ends are points on the two boxes: (0, 0) is a box's lower left corner, and (1, 1) its upper right.
    start: tuple[float, float]
    end: tuple[float, float]
    if target == source + 1:
        start, end = (0.5, 1), (0.5, 0)
        colour = _LINE_COLOUR
    elif target > source:
        start = end = (1, 0.5)
        colour = _SKIP_COLOUR
    else:
        start = end = (0, 0.5)
        colour = _FEEDBACK_COLOUR
    bend = 0 if target == source + 1 else 0.7
    style = {
        "arrowstyle": "-|>",
        "connectionstyle": f"arc3,rad={bend}",
        "color": colour,
        "linestyle": "--" if gated else "-",
        "shrinkA": 5,
        "shrinkB": 5,
    }
    axes.annotate("", xy=end, xytext=start, xycoords=boxes[target], textcoords=boxes[source], arrowprops=style)


def _draw_blocks(axes: Axes, blocks: pl.DataFrame, column: str, title: str) -> None:
    layers = range(1, max(blocks["target"]) + 1)
    values = np.full((len(layers), len(layers)), np.nan)
    values[blocks["target"].to_numpy() - 1, blocks["source"].to_numpy() - 1] = blocks[column].to_numpy()
    largest = np.nanmax(values, initial=1e-9)
    # One block's ablation often dwarfs the rest, so ablations are shaded by their square roots.
    norm = PowerNorm(0.5, 0, largest) if column == "ablation" else Normalize(0, largest)
    heat_map(axes, values, across=layers, down=layers, norm=norm, colour_map="Blues", digits=2)
    axes.set(title=title, xlabel="source layer", ylabel="target layer")


def _draw_growth(axes: Axes, growth: pl.DataFrame) -> None:
    colours = cycle(PALETTE)
    for curve in growth.partition_by("source", "target")[:_MOST_CURVES]:
        source, target = curve.select("source", "target").row(0)
        if is_extra(target, source):
            axes.plot(curve["epoch"], curve["rms"], color=next(colours), label=f"{source} to {target}")
        else:
            axes.plot(curve["epoch"], curve["rms"], color="#cccccc", zorder=1)
    axes.set(title="growth (grey: not extra)", xlabel="epoch", ylabel="RMS")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    handles, labels = axes.get_legend_handles_labels()
    axes.figure.legend(handles[:_MOST_IN_LEGEND], labels[:_MOST_IN_LEGEND], loc="outside right center")


def _draw_matrix(axes: Axes, strengths: NDArray[Any], groups: int) -> None:
    """Draw a matrix, with lines that cut its units into so many equal groups."""
    size = len(strengths)
    step = math.ceil(size / _MOST_PIXELS)
    darkest = np.nanpercentile(strengths, 99.5)
    pixels = strengths[::step, ::step]
    image = axes.imshow(pixels, "Blues", vmin=0, vmax=darkest, extent=(0, size, size, 0), interpolation="none")
    for edge in np.ceil(np.arange(1, groups) * size / groups):
        axes.axhline(edge, color=_LINE_COLOUR, lw=0.5)
        axes.axvline(edge, color=_LINE_COLOUR, lw=0.5)
    axes.spines[:].set_visible(True)
    axes.figure.colorbar(image, label="RMS over the four gates", shrink=0.8)

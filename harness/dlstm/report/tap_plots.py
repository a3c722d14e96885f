"""The plot of how much a network uses each of its taps."""

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlstm.report.canvas import FAMILY_COLOURS, panels

_MEASURES = {"ablation": "rise in loss if held at its mean", "rms": "RMS of the weights"}


def tap_use(taps: pl.DataFrame) -> Figure:
    """Return a row of bar charts for each delay line, from the mean `rms` and `ablation` by `line` and `offset`."""
    lines = taps.partition_by("line")
    figure, all_axes = panels(len(_MEASURES) * len(lines), height=2.4, across=len(_MEASURES))
    next_axes = iter(all_axes)
    for line in lines:
        for column, title in _MEASURES.items():
            axes = next(next_axes)
            axes.bar(line["offset"], line[column].fill_null(0), color=FAMILY_COLOURS["tapped"])
            axes.set(title=f"{line['line'][0]} taps: {title}", xlabel="sees up to (steps ahead)")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure

"""What all the plots share. They use matplotlib's figures directly, so no window or global state is involved."""

import base64
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import NDArray

from dlstm.spec.architecture import FAMILIES

# Paul Tol's colours, which stay apart under colour blindness.
PALETTE = ["#4477aa", "#228833", "#aa3377", "#ccbb44", "#ee6677", "#66ccee", "#777777", "#332288"]
FAMILY_COLOURS = dict(zip([name for name in FAMILIES if name != "tapped"], PALETTE, strict=True))
FAMILY_COLOURS["tapped"] = "#ee7733"
MOST_POINTS = 400  # in one scatter plot, to keep the page small

_LOG_SCALE_RATIO = 20
_MOST_TICKS = 12
_MOST_LABELLED_CELLS = 8  # along one side of a heat map
_LONGEST_TICK_LABEL = 24

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "dlstm",
    "text.parse_math": False,  # users' text stays text
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply dlstm's style to the figures that are drawn and rendered inside."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in an SVG, the browser picks the font
        yield


def panels(count: int, width: float = 4.4, height: float = 3.0, across: int = 3) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels of this size in inches, in rows of at most `across`."""
    columns = min(count, across)
    rows = math.ceil(count / across)
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number) for number in range(1, count + 1)]


def legend_above(figure: Figure, columns: int) -> None:
    """Put the first panel's legend above all the panels."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=columns)


def rendered(figure: Figure, kind: Literal["svg", "png"]) -> bytes:
    """Return a figure as the content of an image file. The same figure always gives the same bytes."""
    metadata = {"Date": None, "Creator": None} if kind == "svg" else None
    with io.BytesIO() as file:
        figure.savefig(file, format=kind, dpi=120, metadata=metadata)
        return file.getvalue()


def data_url(figure: Figure) -> str:
    """Return a figure as the `src` of an <img>, in which an SVG can run nothing."""
    encoded = base64.b64encode(rendered(figure, "svg")).decode()
    return f"data:image/svg+xml;base64,{encoded}"


def needs_log_scale(values: Any) -> bool:
    """Return whether the values are all positive, and too far apart for a linear scale."""
    known = np.asarray(values, float)
    known = known[np.isfinite(known)]
    if known.size == 0 or known.min() <= 0:
        return False
    return bool(known.max() > _LOG_SCALE_RATIO * known.min())


def fit_scale(axis: Axis, values: Any) -> None:
    """Make an axis logarithmic if its values need that."""
    if needs_log_scale(values):
        set_log_scale(axis)


def set_log_scale(axis: Axis) -> None:
    """Make an axis logarithmic. Its labels are plain numbers, since the style turns mathematical text off."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    axis.set_major_locator(LogLocator(numticks=7))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def heat_map(
    axes: Axes,
    values: NDArray[Any],
    *,
    across: Sequence[Any],
    down: Sequence[Any],
    norm: Normalize,
    colour_map: str,
    digits: int,
) -> None:
    """Draw a matrix whose columns and rows have the labels `across` and `down`. NaN is an empty cell.

    Where there is room, each cell shows its value to so many `digits`.
    """
    axes.imshow(values, norm=norm, cmap=mpl.colormaps[colour_map].with_extremes(bad="#f4f4f4"), aspect="auto")
    _label_cells(axes.xaxis, across)
    _label_cells(axes.yaxis, down)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    if max(values.shape) > _MOST_LABELLED_CELLS:
        return
    is_reversed = colour_map.endswith("_r")
    for row, column in np.argwhere(np.isfinite(values)):
        value = values[row, column]
        is_high = norm(value) > 0.6
        is_dark = not is_high if is_reversed else is_high
        colour = "white" if is_dark else "black"
        axes.text(column, row, f"{value:.{digits}g}", ha="center", va="center", size=8, color=colour)


def _label_cells(axis: Axis, labels: Sequence[Any]) -> None:
    """Label a heat map's rows or columns. A long label keeps its end, where two paths differ."""
    step = len(labels) // (_MOST_TICKS + 1) + 1
    axis.set_ticks(range(0, len(labels), step), [str(label)[-_LONGEST_TICK_LABEL:] for label in labels[::step]])

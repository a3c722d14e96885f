"""What all the plots share. They use matplotlib's figures directly, so no window or global state is involved."""

import base64
import io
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
COLOURS = dict(zip(FAMILIES, PALETTE, strict=True))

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
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in an SVG, the browser picks the font
        yield


def panels(count: int, width: float = 4.4, height: float = 3.0, across: int = 3) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, across), -(-count // across)
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number) for number in range(1, count + 1)]


def rendered(figure: Figure, kind: Literal["svg", "png"]) -> bytes:
    with io.BytesIO() as file:
        figure.savefig(file, format=kind, dpi=120, metadata={"Date": None, "Creator": None} if kind == "svg" else None)
        return file.getvalue()


def as_address(figure: Figure) -> str:
    """For an <img>, in which an SVG can run nothing."""
    return f"data:image/svg+xml;base64,{base64.b64encode(rendered(figure, 'svg')).decode()}"


def spans_decades(values: Any) -> bool:
    known = np.asarray(values, float)
    known = known[np.isfinite(known)]
    return bool(known.size and 0 < 20 * known.min() < known.max())


def fit_scale(axis: Axis, values: Any) -> None:
    """Logarithmic where the values span decades."""
    if spans_decades(values):
        set_log_scale(axis)


def set_log_scale(axis: Axis) -> None:
    """With plain numbers, since the usual labels are mathematical text."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    axis.set_major_locator(LogLocator(numticks=7))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def heat_map(
    axes: Axes,
    values: NDArray[Any],
    across: Sequence[Any],
    down: Sequence[Any],
    norm: Normalize,
    shades: str,
    digits: int,
) -> None:
    """With each cell's value written in it, where there is room. NaN is an empty cell."""
    axes.imshow(values, norm=norm, cmap=mpl.colormaps[shades].with_extremes(bad="#f4f4f4"), aspect="auto")
    for set_ticks, labels in (axes.set_xticks, across), (axes.set_yticks, down):
        step = len(labels) // 13 + 1
        set_ticks(range(0, len(labels), step), [str(label)[-24:] for label in labels[::step]])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    for row, column in np.argwhere(np.isfinite(values)) if max(values.shape) <= 8 else []:
        dark = (norm(values[row, column]) > 0.6) != shades.endswith("_r")
        text = f"{values[row, column]:.{digits}g}"
        axes.text(column, row, text, ha="center", va="center", size=8, color="white" if dark else "black")

"""Tables on standard output."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dlstm.analysis.words import shown

_UNLIMITED_WIDTH = 100_000


def console() -> Console:
    """Return a console that never reads users' text as markup, and wraps no line that goes to a pipe or a file."""
    width = None if sys.stdout.isatty() else _UNLIMITED_WIDTH
    return Console(markup=False, emoji=False, highlight=False, width=width)


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], left: Iterable[str] = ()) -> Table:
    """Return a table for the console. Its columns are aligned right, as numbers are, but for those named in `left`."""
    left_aligned = set(left)
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        result.add_column(Text(header), justify="left" if header in left_aligned else "right", overflow="fold")
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else Text(shown(cell)) for cell in row))
    return result

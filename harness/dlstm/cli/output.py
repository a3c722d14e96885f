"""Tables on standard output."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dlstm.analysis.words import shown

_UNLIMITED = 100_000


def console() -> Console:
    """Users' text is never read as markup, and no line is cut to fit a pipe."""
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _UNLIMITED)


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], left: Iterable[str] = ()) -> Table:
    """The columns named in `left` hold words; the others are aligned as numbers."""
    words = set(left)
    built = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        built.add_column(Text(header), justify="left" if header in words else "right", overflow="fold")
    for row in rows:
        built.add_row(*(cell if isinstance(cell, Text) else Text(shown(cell)) for cell in row))
    return built

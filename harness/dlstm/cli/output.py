"""Tables and answers on standard output."""

import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dlstm.analysis.words import OPEN_QUESTION, shown

if TYPE_CHECKING:
    from dlstm.analysis.unsettled import OpenPoint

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


def print_answers(out: Console, answers: Mapping[str, Sequence[str]], open_points: Sequence["OpenPoint"]) -> None:
    """Print each question with the sentences that answer it, and then what is not settled."""
    for question, sentences in answers.items():
        out.print(question, style="bold")
        for sentence in sentences:
            _print_indented(out, sentence)
        out.print()
    if not open_points:
        return
    out.print(OPEN_QUESTION, style="bold")
    for point in open_points:
        if point.command is None:
            _print_indented(out, f"{point.text}.")
        else:
            _print_indented(out, f"{point.text}:")
            out.file.write(f"    {point.command}\n")  # as it is: the console would break lines and expand tabs
    out.print()


def _print_indented(out: Console, sentence: str) -> None:
    lines = textwrap.wrap(sentence, out.width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    out.print("\n".join(lines), soft_wrap=True)

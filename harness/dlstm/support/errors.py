"""The errors that a user can mend. The command line shows them without a traceback."""

import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

NO_VALUE: Any = ...

_brief = reprlib.Repr()
_brief.maxstring = 300


class DlstmError(Exception):
    """Something that stops the work, with a message that says what to do about it."""


class SpecError(DlstmError, ValueError):
    """A bad field: its name, its value, and the rule with its remedy."""

    def __init__(self, field: str, value: Any, problem: str) -> None:
        super().__init__(field, value, problem)
        self.field, self.value, self.problem = field, value, problem

    def __str__(self) -> str:
        shown = "" if self.value is NO_VALUE else f" = {_brief.repr(self.value)}"
        return f"{self.field}{shown}: {self.problem}"


@contextmanager
def within(section: str) -> Iterator[None]:
    """Prefix the field of any SpecError with the section that it came from."""
    try:
        yield
    except SpecError as error:
        raise SpecError(f"{section}.{error.field}", error.value, error.problem) from None


def suggestion(given: object, known: Iterable[str]) -> str:
    """The remedy for a name that is not among the known ones."""
    names = list(known)
    close = get_close_matches(str(given), names, n=1)
    return (f"Did you mean '{close[0]}'? " if close else "") + f"Use one of: {', '.join(names)}."

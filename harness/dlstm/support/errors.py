"""The errors that a user can mend. The command line shows them without a traceback."""

import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

NO_VALUE: Any = ...  # the value of a field that is missing, or that a message need not repeat

# A message quotes what a user typed, which may be of any size. These limits are in characters.
_LONGEST_MESSAGE = 5000
_LONGEST_VALUE = 400
_LONGEST_NAME = 100
_MOST_NAMES_LISTED = 40


class DlstmError(Exception):
    """Something that stops the work, with a message that says what to do about it.

    Args:
        *args: The message.

    Example:
        >>> try:
        ...     dlstm.Results("runs/no-such-folder")
        ... except dlstm.DlstmError as error:
        ...     message = str(error)
    """

    def __str__(self) -> str:
        return shortened(super().__str__(), _LONGEST_MESSAGE)


class SpecError(DlstmError, ValueError):
    """A field of a sweep, or an argument, whose value breaks a rule.

    Args:
        field: The field's name, such as `train.epochs`.
        value: The value as it was given.
        problem: The rule, and how to meet it.

    Example:
        >>> try:
        ...     dlstm.Architecture("stacked", layers=0)
        ... except dlstm.SpecError as error:
        ...     print(error)
        layers = 0: use a whole number from 1 to 64.
    """

    def __init__(self, field: str, value: Any, problem: str) -> None:
        super().__init__(field, value, problem)
        self.field = field
        self.value = value
        self.problem = problem

    def __str__(self) -> str:
        subject = shortened(self.field, _LONGEST_VALUE)
        if self.value is not NO_VALUE:
            subject += f" = {short_repr(self.value)}"
        return shortened(f"{subject}: {self.problem}", _LONGEST_MESSAGE)


class _ShortRepr(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 3
        self.maxstring = 300

    def repr_int(self, x: int, level: int) -> str:
        if x.bit_length() > 1000:  # Python refuses to write out the longest numbers
            return "<a number of over 300 digits>"
        return super().repr_int(x, level)


def shortened(text: str, longest: int = _LONGEST_NAME) -> str:
    """The text, with its middle left out if it has more than `longest` characters."""
    if len(text) <= longest:
        return text
    kept = (longest - 3) // 2
    return f"{text[:kept]}...{text[-kept:]}"


def short_repr(value: Any) -> str:
    """A value as a message quotes it. It is short and quick to make, however large or deep the value is."""
    return shortened(_ShortRepr().repr(value), _LONGEST_VALUE)


def suggestion(given: object, known: Iterable[str]) -> str:
    """The remedy for a name that is not among the known ones: the closest of them, and a list."""
    names = list(known)
    listed = ", ".join(map(shortened, names[:_MOST_NAMES_LISTED]))
    if len(names) > _MOST_NAMES_LISTED:
        listed += f", and {len(names) - _MOST_NAMES_LISTED:,} more"
    remedy = f"Use one of: {listed}."
    typed = given if isinstance(given, str) else short_repr(given)
    closest = get_close_matches(shortened(typed), names, n=1)
    if closest:
        return f"Did you mean '{closest[0]}'? {remedy}"
    return remedy


@contextmanager
def within(section: str) -> Iterator[None]:
    """A context in which the field of any SpecError gets the name of its section in front."""
    try:
        yield
    except SpecError as error:
        raise SpecError(f"{section}.{error.field}", error.value, error.problem) from None

"""The questions that head the answers, and numbers and lists as they stand in sentences and tables."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

LOOKAHEAD_QUESTION = "How much lookahead does it need?"
WIRING_QUESTION = "Which wiring gives the best score for its cost?"
BLOCKS_QUESTION = "Which off-diagonal blocks does it need?"
OPEN_QUESTION = "What is not settled?"


def shown(value: Any) -> str:
    """Return a value as text: four digits of a float, all digits of a large one, and a dash for None."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1e4 else f"{value:.0f}"
    return str(value)


def with_interval(row: Mapping[str, Any], column: str, sign: str = "") -> str:
    """Return a column of a ranking's row with its interval, such as `0.912 ± 0.013`.

    The half-width has two digits, and the value has as many decimals, up to six digits in all. With `sign` "+", a
    positive value shows its sign.
    """
    value = row[column]
    high = row[f"{column.removesuffix('_score')}_high"]
    if value is None:
        return "-"
    if high is None or high == value:
        return f"{value:{sign}.4g}"
    half = high - value
    decimals = min(_decimals_for(2, half), _decimals_for(6, value))
    return f"{value:{sign}z.{decimals}f} ± {half:.{decimals}f}"


def listing(names: Sequence[str], conjunction: str = "and", most: int = 5) -> str:
    """Return names as `a, b and c`. A long list is cut after `most` names, and ends with the count of the rest."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"


def lookahead_text(lookahead: int | None) -> str:
    """Return a lookahead as text. A Bi-LSTM's is None, since it sees `all` of the future."""
    return "all" if lookahead is None else str(lookahead)


def _decimals_for(digits: int, value: float) -> int:
    """Return the decimal places that show a value to this many significant digits."""
    exponent = math.floor(math.log10(abs(value))) if value else 0
    return max(digits - 1 - exponent, 0)

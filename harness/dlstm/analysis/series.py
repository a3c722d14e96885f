"""Series: networks that differ in nothing but their lookahead, and so can show what lookahead is worth."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from dlstm.analysis.ranking import SETTINGS, Row, never_failed
from dlstm.spec.pattern import EMPTY, uniform
from dlstm.spec.ranking import sort_key

_TAPS = ("input_taps", "output_taps")
_ONE_A_STEP = "lookahead + 1"  # stands for a number of taps that grows with the lookahead


class Series(NamedTuple):
    """Networks with the same wiring, training and size, at two or more lookaheads."""

    members: list[Row]  # one for each lookahead, shortest first

    @property
    def is_tapped(self) -> bool:
        """Whether every member's output taps reach back to the step that it answers for."""
        return all(row["output_taps"] > row["lookahead"] for row in self.members)

    @property
    def reference(self) -> Row:
        """The best member on validation. Of equals, it is the one with the least lookahead."""
        return min(self.members, key=_best_first)

    @property
    def lookaheads(self) -> list[int]:
        """The members' lookaheads."""
        return [row["lookahead"] for row in self.members]

    def sweep_entries(self, lookaheads: Sequence[int]) -> list[dict[str, Any]]:
        """Return entries for a sweep file's `architectures` that extend the series to these lookaheads."""
        longest = self.members[-1]
        growing = [column for column in _TAPS if all(row[column] == row["lookahead"] + 1 for row in self.members)]
        if longest["layers"] > 1:
            entry = {name: longest[name] for name in ("pattern", "inputs", "outputs")}
        elif "output_taps" in growing:
            entry = {"family": "tapped"}
        else:
            entry = {"family": "unconstrained"}
        entry |= {column: longest[column] for column in _TAPS if column not in growing and longest[column] > 1}
        if len({row["width"] for row in self.members}) == 1:  # otherwise the sweep matches it to `params`
            entry["width"] = longest["width"]

        if entry.get("family") == "tapped":
            growing.remove("output_taps")
        if not growing:
            return [entry | {"lookahead": list(lookaheads)}]
        return [entry | {"lookahead": each} | dict.fromkeys(growing, each + 1) for each in lookaheads]


def choose_series(rows: Sequence[Row]) -> Series | None:
    """Return the series on which one group's lookahead is judged, or None. The rows have scores, best first.

    A tapped series that the user listed comes first, then the series with the most lookaheads, and then the best.
    """
    streaming = [row for row in rows if row["lookahead"] is not None]
    if len({row["lookahead"] for row in streaming}) < 2:
        return None
    settings = list(SETTINGS)
    if _rates_were_tuned(streaming):
        settings.remove("learning_rate")
    by_kind = defaultdict(list)
    for row in streaming:
        for taps in product(*(_tap_kinds(row, column) for column in _TAPS)):
            by_kind[_wiring(row), taps, *(row[setting] for setting in settings)].append(row)
    candidates = (Series(members) for alike in by_kind.values() for members in _of_one_size(alike) if len(members) > 1)
    return min(candidates, key=_preferred_first, default=None)


def _preferred_first(series: Series) -> tuple[Any, ...]:
    # One finalist of a search makes a series with a baseline, but too short a one to displace a listed series.
    is_listed = any(row["origin"] == "listed" for row in series.members[1:])
    return not (series.is_tapped and is_listed), -len(series.members), _best_first(series.reference)


def _best_first(row: Row) -> tuple[bool, float]:
    return not never_failed(row), sort_key(row["valid_score"], row["maximize"])


def _rates_were_tuned(rows: Sequence[Row]) -> bool:
    """Return whether each listed architecture has picked its own learning rate, as it does beside a search."""
    listed = {(row["architecture"], row["learning_rate"]) for row in rows if row["origin"] == "listed"}
    architectures = {architecture for architecture, _ in listed}
    rates = {rate for _, rate in listed}
    return len(rates) > 1 and len(listed) == len(architectures)


def _wiring(row: Row) -> tuple[str, str, str]:
    """Return the pattern, inputs and outputs. A stack has those of the constrained d-LSTM that it equals."""
    if row["family"] != "stacked":
        return row["pattern"], row["inputs"], row["outputs"]
    pattern = uniform(row["layers"], below=EMPTY, above=EMPTY)
    return (pattern, "all", "all") if row["layers"] == 1 else (pattern, "first", "last")


def _tap_kinds(row: Row, column: str) -> list[int | str]:
    """Return the ways to describe a row's taps: by their number, and perhaps as one for each step of lookahead."""
    return [row[column], _ONE_A_STEP] if row[column] == row["lookahead"] + 1 else [row[column]]


def _of_one_size(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """Yield the rows that are matched to each parameter count, and then those of each width.

    Matching picks the nearest width, so matched networks differ by up to the parameters of one more unit.
    """
    by_params = sorted(rows, key=lambda row: row["params"])
    counts = [row["params"] for row in by_params]
    for params, width in dict.fromkeys((row["params"], row["width"]) for row in rows):
        one_unit = 2 * params / width
        near = by_params[bisect_left(counts, params - one_unit) : bisect_right(counts, params + one_unit)]
        yield _one_a_lookahead(sorted(near, key=lambda row: abs(row["params"] - params)))

    by_width = defaultdict(list)
    for row in rows:
        by_width[row["width"]].append(row)
    yield from map(_one_a_lookahead, by_width.values())


def _one_a_lookahead(rows: Sequence[Row]) -> list[Row]:
    """Return the first row of each lookahead, shortest first."""
    first = {row["lookahead"]: row for row in reversed(rows)}
    return [first[lookahead] for lookahead in sorted(first)]

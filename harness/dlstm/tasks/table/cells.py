"""From a table's cells to the network's inputs.

Training, `dlstm predict` and the exported model all use this code, so it needs only the standard library and torch.
"""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

# What CSV files write for no value. A column of numbers may also use the second list, in any letter case.
MISSING_TEXTS = ("NA", "N/A", "#N/A", "NaN", "NULL", "n/a", "nan", "null")
MISSING_NUMBER_TEXTS = ("na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-")
UNKNOWN_CATEGORY = -1


class CellReader:
    """Reads single cells, given the task's marks for a `missing` value and the table's `decimal` sign."""

    def __init__(self, missing: Sequence[str], decimal: str | None) -> None:
        self.missing = list(missing)
        self.decimal = decimal or "."
        thousands = r"\." if self.decimal == "," else ","
        self.group_sign = f"(?:{thousands}|[ \u00a0\u202f'])"
        self.grouped_number = rf"^[-+]?[1-9]\d{{0,2}}(?:{self.group_sign}\d{{3}})+(?:[{self.decimal}]\d*)?$"
        marks = [_to_float(mark.replace(",", ".")) for mark in missing]
        marks = [mark for mark in marks if not math.isnan(mark)]
        # A column of float32 holds -999.9 as the nearest number that it can.
        self.missing_numbers = marks + torch.tensor(marks, dtype=torch.float32).tolist()

    def number(self, cell: Any) -> float:
        """A cell of a column of numbers, or NaN if it has no value."""
        text = "" if cell is None else str(cell).strip()
        if not text or text in self.missing or text.lower() in MISSING_NUMBER_TEXTS:
            return math.nan
        number = self._parse(text) if isinstance(cell, str) else float(cell)
        if not math.isfinite(number):
            raise ValueError(f"{cell!r} is not a number. Mend it, or give None for no value.")
        return math.nan if number in self.missing_numbers else number

    def label(self, cell: Any) -> str | None:
        """A cell of a column of categories, with one spelling for each truth value and number. None for no value."""
        if cell is None or (isinstance(cell, float) and math.isnan(cell)):
            return None
        text = str(cell).strip()
        if not text or text in self.missing or (self.missing_numbers and self._parse(text) in self.missing_numbers):
            return None
        if text.lower() in ("true", "false"):
            return text.lower()
        text = re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)
        return re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", text) if self.decimal == "," else text

    def _parse(self, text: str) -> float:
        text = text.replace("\u2212", "-")
        if re.match(self.grouped_number, text):
            text = re.sub(self.group_sign, "", text)
        return _to_float(text.replace(self.decimal, "."))


def _to_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def category_key(label: str) -> str:
    """What labels share if they differ only in letter case or Unicode form. Single letters keep their case."""
    label = unicodedata.normalize("NFKC", label)
    return label.casefold() if len(label) > 1 else label


class ColumnCoder:
    """Codes one input column, a piece at a time and in time order.

    `code` is what training learned of the column: its `categories`, or else its `mean`, its `scale`, and the `range`
    outside which a number is a spike.
    """

    def __init__(self, code: Mapping[str, Any], cells: CellReader) -> None:
        self.code = code
        self._cells = cells
        self._indices = {category_key(label): index for index, label in enumerate(code.get("categories", ()))}
        self._latest = torch.tensor([math.nan])

    def value(self, cell: Any) -> float:
        """A cell's number or the index of its category, or NaN if it has no value."""
        if "categories" not in self.code:
            return self._cells.number(cell)
        label = self._cells.label(cell)
        if label is None:
            return math.nan
        return self._indices.get(category_key(label), math.nan if label in MISSING_TEXTS else UNKNOWN_CATEGORY)

    def spikes(self, values: Tensor, origin: float = 0.0) -> Tensor:
        """Whether each value is a spike, which counts as missing. The values are measured from `origin`."""
        low, high = self.code.get("range", (-math.inf, math.inf))
        return (values < low - origin) | (values > high - origin)

    def inputs(self, values: Tensor, starts: Tensor, origin: float = 0.0) -> Tensor:
        """The next `values` as standardised numbers or as indices. `starts` marks the first row of each series.

        A missing value takes the last one before it in its series. If there is none, it is the mean, or no category.
        """
        values = self._filled(values.masked_fill(self.spikes(values, origin), math.nan), starts)
        if "categories" in self.code:
            return values.nan_to_num(UNKNOWN_CATEGORY).float()
        per_unit = torch.tensor(self.code["scale"], dtype=values.dtype).reciprocal()
        return ((values - (self.code["mean"] - origin)) * per_unit).nan_to_num(0.0).float()

    def _filled(self, values: Tensor, starts: Tensor) -> Tensor:
        if values.sum().isnan():  # much quicker than asking each value
            is_missing = values.isnan() & ~starts
            own_places = torch.arange(1, len(values) + 1).masked_fill(is_missing, 0)
            values = torch.cat([self._latest.to(values.dtype), values])[own_places.cummax(dim=0).values]
        self._latest = values[-1:].clone()
        return values


def with_one_hot_categories(inputs: Tensor, codes: Sequence[Mapping[str, Any]]) -> Tensor:
    """(..., columns) -> (..., features): each category's index becomes a one-hot vector, all zeros if it is unknown."""
    parts = []
    done = 0
    for index, code in enumerate(codes):
        if "categories" in code:
            every_category = torch.arange(len(code["categories"]), device=inputs.device)
            parts += [inputs[..., done:index], (inputs[..., index, None] == every_category).float()]
            done = index + 1
    return torch.cat([*parts, inputs[..., done:]], dim=-1) if parts else inputs

"""Which columns become inputs, and the code of each. Codes are learned from the training rows alone."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from dlstm.tasks.table.cells import CellReader, ColumnCoder
from dlstm.tasks.table.columns import MOST_CATEGORIES, TableColumn
from dlstm.tasks.table.ordered_rows import OrderedRows
from dlstm.tasks.table.spikes import mean_and_deviation, most_spikes, ordinary_range

# Few enough that torch uses one thread. Its others would spin on the cores that the workers need to start.
_ROWS_AT_ONCE = 1 << 15
_SAMPLE_ROWS = 100_000
_MOST_ROWS_NAMED = 5


class CodedInputs(NamedTuple):
    """A table's input columns as the network's encoder takes them."""

    matrix: NDArray[np.float32]  # (rows, columns): a standardised number, or the index of a category
    missing: list[int]  # for each column, how many of its cells have no value
    spikes: list[list[int]]  # for each column, the file's rows that hold a spike


def reason_not_to_code(column: TableColumn, trained: pl.Series) -> str | None:
    """The reason why a column with these values in the training rows cannot be an input, or None."""
    if not trained.count():
        return "it has no value in the training rows"
    if column.kind != "number" and trained.drop_nulls().n_unique() > MOST_CATEGORIES:
        count = trained.drop_nulls().n_unique()
        return f"it has {count:,} different texts, and the limit for categories is {MOST_CATEGORIES}"
    return None


def reason_to_leave_out(column: TableColumn, values: pl.Series, trained: pl.Series, target: pl.Series) -> str | None:
    """The reason why a column is no input unless the user names it, or None. `target` is from `sample_of`."""
    if (trained == trained.drop_nulls()[0]).all():
        return "it is constant in the training rows"
    if column.kind != "number" and 2 * trained.drop_nulls().n_unique() > max(trained.count(), 20):
        return "nearly every row has its own text"
    if column.kind == "number":
        for in_some_order in values, column.values:  # rows may have been numbered before or after they were ordered
            if _counts_the_rows(in_some_order):
                return "it only counts the rows"
            if _only_rises(in_some_order):
                return "it only rises, as a record number does. If it is a measurement, name it in task.inputs"
    if _is_a_copy(trained, target):
        return "it is the target in other units or words. If it is known in advance, name it in task.inputs"
    return None


def sample_of(trained: pl.Series) -> pl.Series:
    """Evenly spaced values of the training rows, which are enough to tell whether two columns say the same."""
    return trained.gather_every(len(trained) // _SAMPLE_ROWS + 1)


def learn_code(column: TableColumn, values: pl.Series, trained: pl.Series, keeps_spikes: bool) -> dict[str, Any]:
    """A column's code, as `ColumnCoder` takes it. `values` are of all rows, and `trained` of the training rows."""
    if column.kind != "number":
        return {"name": column.name, "categories": sorted(trained.drop_nulls().unique().cast(pl.String))}
    origin = column.origin or 0.0
    code: dict[str, Any] = {"name": column.name}
    low, high = ordinary_range(trained)
    outside = values.filter(~values.is_between(low, high))
    if not keeps_spikes and len(outside) <= most_spikes(len(values)):
        code["range"] = [origin + low, origin + high]
        if len(outside):
            trained = trained.set(~trained.is_between(low, high).fill_null(True), None)
    mean, deviation = mean_and_deviation(trained)
    return code | {"mean": origin + mean, "scale": deviation or 1.0}


def code_inputs(
    columns: Sequence[TableColumn], codes: Sequence[Mapping[str, Any]], rows: OrderedRows, cells: CellReader
) -> CodedInputs:
    """The columns under their codes, in the order of `rows`."""
    matrix = np.empty((len(rows), len(codes)), np.float32)
    coders = [ColumnCoder(code, cells) for code in codes]
    missing = [0] * len(codes)
    spikes: list[list[int]] = [[] for _ in codes]
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        for index, (column, coder) in enumerate(zip(columns, coders, strict=True)):
            values = column.values[part] if rows.order is None else column.values.gather(rows.order[part])
            if "categories" in coder.code:
                values = for_each_category(values, coder.value, pl.Float32)
            numbers = torch.from_numpy(values.cast(pl.Float32).to_numpy(writable=True))
            origin = column.origin or 0.0
            matrix[part, index] = coder.inputs(numbers, rows.starts_series[part], origin).numpy()
            missing[index] += int(np.isnan(numbers.numpy()).sum())
            spikes[index] += (first + np.flatnonzero(coder.spikes(numbers, origin).numpy())).tolist()
    return CodedInputs(matrix, missing, [rows.file_rows(places) for places in spikes])


def for_each_category(labels: pl.Series, value_of: Any, kind: type[pl.DataType]) -> pl.Series:
    """`value_of(label)` for each row, computed once for each category. A missing label stays null."""
    present = labels.drop_nulls().unique().cast(pl.String).to_list()
    values = pl.Series([value_of(label) for label in present], dtype=kind, strict=False)
    return values.gather(labels.cast(pl.Enum(present)).to_physical())


def describe_code(code: Mapping[str, Any], missing: int, spikes: Sequence[int]) -> str:
    """What was done with an input column, for the notes."""
    if "categories" in code:
        parts = [f"{len(code['categories'])} categories, one-hot"]
    else:
        parts = [f"numbers, standardised (mean {code['mean']:.4g}, deviation {code['scale']:.4g})"]
    if missing:
        parts.append(f"{missing:,} missing values filled from the past")
    if spikes:
        parts.append(describe_spikes(spikes))
    return "; ".join(parts)


def describe_spikes(rows: Sequence[int]) -> str:
    """The rows that hold spikes, for the notes."""
    if len(rows) == 1:
        return f"the spike in row {rows[0]} counts as missing"
    named = ", ".join(map(str, rows[:_MOST_ROWS_NAMED]))
    if len(rows) > _MOST_ROWS_NAMED:
        named += f" and {len(rows) - _MOST_ROWS_NAMED:,} more"
    return f"the spikes in rows {named} count as missing"


def _counts_the_rows(values: pl.Series) -> bool:
    steps = values.head(10_000).diff().drop_nulls().to_numpy()
    return len(steps) > 2 and steps.min() > 0 and steps.std(ddof=1) < 0.01 * steps.mean() and values.is_sorted()


def _only_rises(values: pl.Series) -> bool:
    """Whether the values never fall and mostly rise. A year, which mostly stays, is an ordinary input."""
    if not values.head(1000).drop_nulls().is_sorted():
        return False
    steps = values.drop_nulls().diff().drop_nulls()
    return len(steps) >= 10 and not (steps < 0).any() and 2 * (steps > 0).sum() > len(steps)


def _is_a_copy(trained: pl.Series, target: pl.Series) -> bool:
    """Whether a column says exactly what the target does, up to its unit, its rounding or the names of its classes."""
    pairs = pl.DataFrame({"input": sample_of(trained), "target": target}).drop_nulls()
    distinct = pairs["target"].n_unique()
    if len(pairs) < 20 or distinct < 2:
        return False
    if not (target.dtype.is_float() and trained.dtype.is_float()):
        return 5 * distinct <= len(pairs) and distinct == pairs["input"].n_unique() == pairs.n_unique()
    pairs = pairs.filter(pl.col("input").is_between(*ordinary_range(pairs["input"])))
    correlation = pairs.cast(pl.Float64).select(pl.corr("input", "target")).item()
    if not abs(correlation) > 0.99:
        return False
    # A smooth series correlates as closely with its own next value. Only a copy also keeps the order of all values.
    rising = pairs.with_columns(pl.col("input") * math.copysign(1, correlation))
    return rising.sort("target", "input")["input"].is_sorted()

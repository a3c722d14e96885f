"""The columns of the tables, and how older rows get today's columns. docs/results.md says what each one means."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeAlias, get_args, get_type_hints

import polars as pl

from dlstm.spec.train import EARLIER_VALUES, TRAIN_COLUMNS, TrainOptions

if TYPE_CHECKING:
    import pyarrow as pa

Columns: TypeAlias = dict[str, type]


def _column_type(types: set[type]) -> type:
    """Return the type of a column that holds values of these types. It is text unless they agree on another."""
    types = types - {type(None)}
    if types in ({bool}, {int}):
        return types.pop()
    if types in ({float}, {int, float}):
        return float
    return str


def _train_columns() -> Columns:
    """Return a column for each field of TrainOptions. An annotation such as `int | None` gives an `int` column."""
    hints = get_type_hints(TrainOptions)
    return {column: _column_type(set(get_args(hints[name])) or {hints[name]}) for name, column in TRAIN_COLUMNS.items()}


_TRIALS: Columns = {
    "trial": int,
    "seed": int,
    "config": str,
    "origin": str,
    "status": str,
    "error": str,
    "task": str,
    "variant": str,
    "architecture": str,
    "family": str,
    "layers": int,
    "width": int,
    "delay": int,
    "lookahead": int,
    "pattern": str,
    "inputs": str,
    "outputs": str,
    "input_taps": int,
    "output_taps": int,
    "input_size": int,
    "params": int,
    "flops": int,
    **_train_columns(),
    "metric": str,
    "maximize": bool,
    "trivial_score": float,
    "valid_score": float,
    "test_score": float,
    "valid_loss": float,
    "best_epoch": int,
    "epochs": int,
    "train_seconds": float,
    "forward_us": float,
    "training_us": float,
    "stream_us": float,
    "peak_bytes": int,
    "started_at": datetime,
    "backend": str,
    "device": str,
    "processor": str,
    "search_point": str,
}
_EPOCHS: Columns = {
    "trial": int,
    "epoch": int,
    "train_loss": float,
    "valid_loss": float,
    "valid_score": float,
    "seconds": float,
}
_BLOCKS: Columns = {
    "trial": int,
    "source": int,
    "target": int,
    "offset": int,
    "extra": bool,
    "gated": bool,
    "rms": float,
    "ablation": float,
    "rms_input": float,
    "rms_forget": float,
    "rms_cell": float,
    "rms_output": float,
    "opening": float,
}
_COLUMNS: dict[str, Columns] = {
    "trials": _TRIALS,
    "epochs": _EPOCHS,
    "blocks": _BLOCKS,
    "growth": {"trial": int, "epoch": int, "source": int, "target": int, "rms": float},
    "units": {"trial": int, "unit": int, "lag": float},
    "taps": {"trial": int, "line": str, "tap": int, "offset": int, "rms": float, "ablation": float},
    "test_parts": {"trial": int, "part": int, "positions": int, "score": float},
}

_IS_DELAYED = pl.col("family") != "bidirectional"
# The trials that were probed and timed, and whose weights were saved.
WAS_MEASURED = (pl.col("status") == "complete") & pl.col("origin").is_in(["listed", "finalist"])
# The trials that are sure to have rows in each table of details. It shows what a lost file held.
HAS_ROWS_IN = {
    "epochs": pl.col("epochs") > 0,
    "blocks": pl.col("status").is_in(["complete", "pruned"]) & _IS_DELAYED,
    "growth": WAS_MEASURED & _IS_DELAYED,
    "units": WAS_MEASURED & pl.col("family").is_in(["unconstrained", "tapped"]),
    "taps": WAS_MEASURED & (pl.max_horizontal("input_taps", "output_taps") > 1),
    "test_parts": WAS_MEASURED,
}

_POLARS_TYPES: dict[type, pl.DataType] = {
    int: pl.Int64(),
    float: pl.Float64(),
    str: pl.String(),
    bool: pl.Boolean(),
    datetime: pl.Datetime("ms", "UTC"),
}
# What a row that was written before its column existed holds there. Any other new column is null.
_EARLIER_CELLS = {TRAIN_COLUMNS[name]: value for name, value in (vars(TrainOptions()) | EARLIER_VALUES).items()}
_EARLIER_CELLS |= {"input_taps": 1, "output_taps": 1}


def schemas(task_columns: Sequence[Mapping[str, Any]]) -> dict[str, pa.Schema]:
    """Return each table's schema, for a sweep whose task variants have these `task_<option>` values."""
    names = dict.fromkeys(name for columns in task_columns for name in columns)
    options = {name: _column_type({type(columns.get(name)) for columns in task_columns}) for name in names}
    tables = _COLUMNS | {"trials": _TRIALS | options}
    return {table: to_arrow(pl.DataFrame(schema=_polars_schema(columns))).schema for table, columns in tables.items()}


def to_arrow(rows: pl.DataFrame) -> pa.Table:
    """Return rows with the types under which they are stored."""
    import pyarrow as pa  # it is slow to import, and readers do without it

    table = rows.to_arrow()
    fields = [(each.name, pa.string() if each.type == pa.large_string() else each.type) for each in table.schema]
    return table.cast(pa.schema(fields))


def empty_table(table: str) -> pl.LazyFrame:
    """Return a table that has today's columns and no rows."""
    return pl.LazyFrame(schema=_polars_schema(_COLUMNS[table]))


def with_current_columns(table: str, stored: pl.LazyFrame) -> pl.LazyFrame:
    """Return a stored table with the columns that have been added since it was written."""
    names = stored.collect_schema().names()
    current = _polars_schema(_COLUMNS[table])
    added = [pl.lit(_EARLIER_CELLS.get(name), kind).alias(name) for name, kind in current.items() if name not in names]
    if not added:
        return stored
    return stored.with_columns(added).select(*current, *(name for name in names if name not in current))


def widened(rows: pl.DataFrame, wanted: pl.Schema) -> pl.DataFrame:
    """Return these rows under a schema that also takes rows of the `wanted` one. No column or value is lost."""
    untyped = [name for name in wanted if name in rows.columns and rows[name].null_count() == len(rows)]
    return pl.concat([pl.DataFrame(schema=wanted), rows.drop(untyped)], how="diagonal_relaxed")


def _polars_schema(columns: Columns) -> pl.Schema:
    return pl.Schema({name: _POLARS_TYPES[kind] for name, kind in columns.items()})

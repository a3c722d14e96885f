"""The columns of the tables. docs/results.md says what each one means."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

_INT, _FLOAT, _TEXT, _BOOL = pa.int64(), pa.float64(), pa.string(), pa.bool_()

_TRIALS = {
    "trial": _INT,
    "seed": _INT,
    "config": _TEXT,
    "origin": _TEXT,
    "status": _TEXT,
    "error": _TEXT,
    "task": _TEXT,
    "variant": _TEXT,
    "architecture": _TEXT,
    "family": _TEXT,
    "layers": _INT,
    "width": _INT,
    "delay": _INT,
    "lookahead": _INT,
    "pattern": _TEXT,
    "inputs": _TEXT,
    "outputs": _TEXT,
    "input_size": _INT,
    "params": _INT,
    "flops": _INT,
    "max_epochs": _INT,
    "batch_size": _INT,
    "learning_rate": _FLOAT,
    "schedule": _TEXT,
    "patience": _INT,
    "monitor": _TEXT,
    "block_penalty": _FLOAT,
    "relax_after": _INT,
    "clip_norm": _FLOAT,
    "precision": _TEXT,
    "threads": _INT,
    "metric": _TEXT,
    "maximize": _BOOL,
    "trivial_score": _FLOAT,
    "valid_score": _FLOAT,
    "test_score": _FLOAT,
    "valid_loss": _FLOAT,
    "best_epoch": _INT,
    "epochs": _INT,
    "train_seconds": _FLOAT,
    "forward_us": _FLOAT,
    "training_us": _FLOAT,
    "stream_us": _FLOAT,
    "peak_bytes": _INT,
    "started_at": pa.timestamp("ms", "UTC"),
    "backend": _TEXT,
    "device": _TEXT,
    "processor": _TEXT,
    "search_point": _TEXT,
}
_EPOCHS = {
    "trial": _INT,
    "epoch": _INT,
    "train_loss": _FLOAT,
    "valid_loss": _FLOAT,
    "valid_score": _FLOAT,
    "seconds": _FLOAT,
}
_BLOCKS = {
    "trial": _INT,
    "source": _INT,
    "target": _INT,
    "offset": _INT,
    "extra": _BOOL,
    "gated": _BOOL,
    "rms": _FLOAT,
    "ablation": _FLOAT,
    "rms_input": _FLOAT,
    "rms_forget": _FLOAT,
    "rms_cell": _FLOAT,
    "rms_output": _FLOAT,
    "opening": _FLOAT,
}
_DETAILS = {
    "epochs": _EPOCHS,
    "blocks": _BLOCKS,
    "growth": {"trial": _INT, "epoch": _INT, "source": _INT, "target": _INT, "rms": _FLOAT},
    "units": {"trial": _INT, "unit": _INT, "lag": _FLOAT},
    "test_parts": {"trial": _INT, "part": _INT, "positions": _INT, "score": _FLOAT},
}


def schemas(task_columns: Sequence[Mapping[str, Any]]) -> dict[str, pa.Schema]:
    """Each table's schema, for a sweep whose task variants have these `task_<option>` values."""
    names = dict.fromkeys(name for columns in task_columns for name in columns)
    options = {name: _kind_of([columns.get(name) for columns in task_columns]) for name in names}
    return {table: pa.schema(columns) for table, columns in ({"trials": _TRIALS | options} | _DETAILS).items()}


def _kind_of(values: Sequence[Any]) -> pa.DataType:
    """Text, unless every task that has the option agrees on something else."""
    kinds = {type(value) for value in values if value is not None}
    for allowed, kind in ({bool}, _BOOL), ({int}, _INT), ({int, float}, _FLOAT):
        if kinds and kinds <= allowed:
            return kind
    return _TEXT

"""A new table for `dlstm predict`: ordered and coded as the training table was, with an answer for every row."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dlstm.spec.fields import fold
from dlstm.support.spreadsheets import spreadsheet_safe
from dlstm.tasks.base import NewData
from dlstm.tasks.table.columns import ColumnRequest
from dlstm.tasks.table.files import TableFile, find_column
from dlstm.tasks.table.inputs import code_inputs, describe_spikes
from dlstm.tasks.table.options import FILE_ORDER, TableOptions
from dlstm.tasks.table.ordering import order_for_prediction, order_for_training
from dlstm.tasks.table.reading import dialect_of, open_table, read_table
from dlstm.tasks.table.splits import series_ranges
from dlstm.tasks.table.timeline import TimeRule
from dlstm.tasks.windows import windows


def read_new_rows(task: TableOptions, path: Path, codebook: Mapping[str, Any]) -> NewData:
    """The rows of the table at `path`, for the model that has this codebook."""
    codes = codebook["columns"]
    file = open_table(path, dialect_of(task), ("column", codes[0]["name"]), keep_empty_rows=True)
    inputs = []
    for code in codes:
        name = find_column("column", code["name"], file.names)
        inputs.append(ColumnRequest(name, "category" if "categories" in code else "number", keeps_na=True))
    sequences = []
    if task.sequence is not None:
        sequences.append(ColumnRequest(find_column("sequence", task.sequence, file.names), "category", keeps_na=True))

    rule = _training_rule(task, file, codebook)
    time = None if rule else _time_without_a_rule(task, file, codebook)
    table = read_table(file, [*inputs, *sequences], rule.columns if rule else [time or ""])
    sequence = table.columns[sequences[0]] if sequences else None
    if rule is None:
        rows = order_for_training(table, sequence, time, task.target)
    else:
        rows = order_for_prediction(table, sequence, rule)

    coded = code_inputs([table.columns[request] for request in inputs], codes, rows, table.cell_reader)
    notes = rows.notes()
    for code, spikes in zip(codes, coded.spikes, strict=True):
        if spikes:
            notes.append(f"{code['name']}: {describe_spikes(spikes)}")
    ranges = series_ranges(rows, rows.series_starts)
    split = windows(coded.matrix, np.zeros(len(rows), np.float32), ranges, *NewData.WINDOW)
    return NewData(split, _as_csv, order=rows.order, notes=notes)


def _training_rule(task: TableOptions, file: TableFile, codebook: Mapping[str, Any]) -> TimeRule | None:
    """The time rule of the training table, unless the new one lacks its columns or `time` now names another."""
    if not codebook.get("time"):
        return None
    rule = TimeRule(**codebook["time"])
    names = [fold(name) for name in rule.columns]
    if not set(names) <= set(map(fold, file.names)) or (task.time is not None and fold(task.time) != names[0]):
        return None
    columns = [find_column("time", name, file.names) for name in rule.columns]
    return rule._replace(columns=columns, is_chosen=task.time is not None)


def _time_without_a_rule(task: TableOptions, file: TableFile, codebook: Mapping[str, Any]) -> str | None:
    """The option `time` for a new table to which the training table's rule does not apply."""
    if task.time is None:
        return None if codebook.get("time") else FILE_ORDER  # a model that was trained in the file's order keeps to it
    trained_by = (codebook.get("time") or {}).get("columns", [])
    if fold(task.time) in map(fold, trained_by) and fold(task.time) not in map(fold, file.names):
        return None
    return task.time if task.time == FILE_ORDER else find_column("time", task.time, file.names)


def _as_csv(answers: Sequence[Any], probabilities: Sequence[float] | None) -> str:
    frame = pl.DataFrame({"row": np.arange(1, len(answers) + 1), "prediction": answers})
    if probabilities is not None:
        frame = frame.with_columns(probability=pl.Series(probabilities, dtype=pl.Float32))
    return spreadsheet_safe(frame).write_csv()

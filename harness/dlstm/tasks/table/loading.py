"""A table file as a task's data."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dlstm.support.errors import NO_VALUE, SpecError
from dlstm.support.spreadsheets import spreadsheet_safe
from dlstm.tasks.base import NewData
from dlstm.tasks.data import SPLIT_NAMES, Data
from dlstm.tasks.table.coding import (
    Rows,
    apply_code,
    code_target,
    could_name_sequences,
    describe,
    learn_code,
    reason_to_leave_out,
)
from dlstm.tasks.table.columns import CATEGORY, NUMBER, UNUSABLE, Column, ColumnReader
from dlstm.tasks.table.files import UNNAMED, Dialect, TableFile, find_column
from dlstm.tasks.windows import windows

if TYPE_CHECKING:
    from dlstm.tasks.table.task import Table

_HELD_OUT = 0.15
_ROWS_AT_ONCE = 1 << 18  # keeps the temporaries small
_SERIES_WINDOW, _SEQUENCE_WINDOW = 64, 1024
_BATCH_SIZE, _LEAST_STEPS_AN_EPOCH = 16, 16  # in a step or two an epoch, a network learns nothing
_STREAM_WINDOW, _STREAM_CONTEXT = 2048, 256  # validation and test are scored as a stream would be


def load_table(task: "Table", path: Path) -> Data:
    file = TableFile(path, _dialect(task), ("target", task.target))
    target = find_column("target", task.target, file.names)
    sequence = task.sequence and find_column("sequence", task.sequence, file.names)
    if sequence == target:
        raise SpecError("sequence", sequence, "is the target. Name the column that says which sequence a row is in.")
    chosen = list(dict.fromkeys(find_column("inputs", name, file.names) for name in task.inputs or ()))
    for name in {target, sequence} & set(chosen):
        role = "the target, so the model would read its own answer" if name == target else "the sequence's name"
        raise SpecError("inputs", name, f"is {role}. Remove it from inputs.")

    names = chosen or [name for name in file.names if name not in (target, sequence)]
    kinds = dict.fromkeys(names) | {target: {"class": CATEGORY, "number": NUMBER}.get(task.target_type or "")}
    reader = ColumnReader(file, kinds | ({sequence: CATEGORY} if sequence else {}), {target})
    columns, rows = reader.read(), Rows(reader, sequence)
    parts = _split_sequences(task, rows) if sequence else _split_series(task, rows.count)
    training = np.zeros(rows.count, bool)
    for _, first, end in parts[0]:
        training[first:end] = True

    values = rows.of(columns[target]) if columns[target].kind != UNUSABLE else pl.Series()
    targets, objective, classes = code_target(columns[target], values, pl.Series(training), task.target_type)
    notes = [f"{target}: the target, {f'{len(classes)} classes' if classes else 'numbers'}"]
    notes[0] += f"; {values.null_count():,} missing values are not scored" * values.has_nulls()
    notes += [f"{sequence}: {len(rows.lengths):,} sequences, split at random"] if sequence else []
    del values
    inputs, codes = _code_inputs([columns[name] for name in names], rows, pl.Series(training), bool(chosen), notes)
    if unused := [name for name in file.names if name not in columns and not name.startswith(UNNAMED)]:
        notes.append(f"{', '.join(unused)}: left out, because inputs does not list them")

    size = task.window or (_SEQUENCE_WINDOW if sequence else _SERIES_WINDOW)
    scoring = max(size, _STREAM_WINDOW), max(task.context, _STREAM_CONTEXT)
    train = windows(inputs, targets, parts[0], size, task.context)
    valid, test = (windows(inputs, targets, part, *scoring) for part in parts[1:])
    counts = (f"{int((part[:, 2] - part[:, 1]).sum()):,} {name}" for name, part in zip(SPLIT_NAMES, parts, strict=True))
    notes.append(f"rows: {', '.join(counts)}{'' if sequence else ', in time order'}")
    features = sum(len(code.get("categories", "1")) for code in codes)
    codebook = {"kind": "columns", "columns": codes, "classes": classes}
    cut = task.context if len(train) > len(parts[0]) else None
    batch_size = min(max(len(train) // _LEAST_STEPS_AN_EPOCH, 1), _BATCH_SIZE)
    return Data(train, valid, test, objective, features, {}, codebook, notes, most_lookahead=cut, batch_size=batch_size)


def read_table(task: "Table", path: Path, codes: Sequence[Mapping[str, Any]]) -> NewData:
    file = TableFile(path, _dialect(task), ("column", codes[0]["name"]))
    names = [find_column("column", code["name"], file.names) for code in codes]
    sequence = task.sequence and find_column("sequence", task.sequence, file.names)
    kinds = {name: CATEGORY if "categories" in code else NUMBER for name, code in zip(names, codes, strict=True)}
    reader = ColumnReader(file, kinds | ({sequence: CATEGORY} if sequence else {}), set())
    columns, rows = reader.read(), Rows(reader, sequence)
    inputs = _matrix(codes, [(columns[name], rows.of(columns[name])) for name in names], rows)

    def write(answers: Sequence[Any], probabilities: Sequence[float] | None) -> str:
        numbers = np.arange(rows.count) if rows.order is None else rows.order
        frame = pl.DataFrame({"row": numbers + 1, "prediction": answers})
        frame = frame.with_columns(probability=pl.Series(probabilities, dtype=pl.Float32)) if probabilities else frame
        return spreadsheet_safe(frame.sort("row")).write_csv()

    return NewData(windows(inputs, np.zeros(rows.count, np.float32), rows.stretches, *NewData.WINDOW), write)


def _dialect(task: "Table") -> Dialect:
    return Dialect(task.separator, task.decimal, task.encoding, task.row_names, task.missing or ())


def _split_series(task: "Table", count: int) -> list[NDArray[np.int64]]:
    """Each split as stretches for `windows`. A later split may look back at earlier inputs, as a stream would."""
    if not (held_out := int(count * _HELD_OUT)):
        raise SpecError("path", task.path, f"has {count} rows, which is too few to split. Give at least 7.")
    ends = [0, count - 2 * held_out, count - held_out, count]
    return [np.array([[0, first, end]]) for first, end in pairwise(ends)]


def _split_sequences(task: "Table", rows: Rows) -> list[NDArray[np.int64]]:
    if (count := len(rows.lengths)) < 3:
        remedy = "Give at least 3, or leave `sequence` out to split one series in time order."
        raise SpecError("sequence", task.sequence, f"has {count} sequences, which is too few to split. {remedy}")
    held_out, order = max(round(count * _HELD_OUT), 1), np.random.default_rng(task.data_seed).permutation(count)
    return [rows.stretches[np.sort(part)] for part in np.split(order, [count - 2 * held_out, count - held_out])]


def _code_inputs(
    columns: list[Column], rows: Rows, training: pl.Series, chosen: bool, notes: list[str]
) -> tuple[NDArray[np.float32], list[dict[str, Any]]]:
    codes, kept, hints = [], [], []
    for column in columns:
        reason: str | None = "it holds dates, lists or too many different texts"
        if column.kind != UNUSABLE:
            values = rows.of(column)
            reason = reason_to_leave_out(column, values, trained := values.filter(training), chosen)
            if len(rows.lengths) == 1 and column.kind == CATEGORY and could_name_sequences(values):
                hints.append(f"sequence: not given, so this is one series. If {column.name} names several, give that")
        if reason and chosen:
            raise SpecError("inputs", column.name, f"cannot be used, because {reason}. Remove it from inputs.")
        if not reason:
            codes.append(learn_code(column, trained))
            kept.append((column, values))
            notes.append(f"{column.name}: {describe(codes[-1], values.null_count())}")
        elif column.kind is not None or not column.name.startswith(UNNAMED):
            notes.append(f"{column.name}: left out, because {reason}")
    if not codes:
        raise SpecError("inputs", NO_VALUE, f"no column is left to use. {'. '.join(notes)}. List some in inputs.")
    notes += hints[:1]
    return _matrix(codes, kept, rows), codes


def _matrix(codes: Sequence[Mapping[str, Any]], columns: list[tuple[Column, pl.Series]], rows: Rows) -> NDArray[Any]:
    inputs = np.empty((rows.count, len(codes)), np.float32)
    for index, (code, (column, values)) in enumerate(zip(codes, columns, strict=True)):
        filled = rows.filled(values)
        for first in range(0, rows.count, _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            inputs[part, index] = apply_code(code, column, filled[part])
    return inputs

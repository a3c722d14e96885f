"""A table as a task's data: read the columns, order and split the rows, and code the target and the inputs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dlstm.spec.fields import fold
from dlstm.spec.files import locate
from dlstm.support.errors import NO_VALUE, SpecError
from dlstm.tasks.data import SPLIT_NAMES, Data
from dlstm.tasks.metrics.balanced_accuracy import BalancedAccuracy
from dlstm.tasks.objectives import Classification
from dlstm.tasks.scoring import with_scoring
from dlstm.tasks.table.advice import both_spellings, set_argument
from dlstm.tasks.table.columns import ColumnKind, ColumnRequest, TableColumn
from dlstm.tasks.table.files import UNNAMED, Dialect, TableFile, find_column
from dlstm.tasks.table.inputs import code_inputs, describe_code, learn_code, reason_not_to_code, reason_to_leave_out
from dlstm.tasks.table.interleaving import has_one_run_for_each_value
from dlstm.tasks.table.options import FILE_ORDER, TableOptions
from dlstm.tasks.table.ordered_rows import OrderedRows
from dlstm.tasks.table.ordering import order_for_training
from dlstm.tasks.table.reading import ReadTable, dialect_of, open_table, read_table
from dlstm.tasks.table.splits import RowSplits, split_rows
from dlstm.tasks.table.targets import code_target, has_rare_class
from dlstm.tasks.windows import windows

# The scored steps of a training window.
_SERIES_WINDOW = 64
_SEQUENCE_WINDOW = 1024
# Validation and test are scored in long windows, as a stream would be.
_STREAM_WINDOW = 2048
_STREAM_CONTEXT = 256
_BATCH_SIZE = 16
_LEAST_STEPS_AN_EPOCH = 16  # in a step or two an epoch, a network learns nothing
_TARGET_KINDS: dict[str | None, ColumnKind] = {"class": "category", "number": "number"}


class _Roles(NamedTuple):
    """What one variant of the task does with each column, under the file's own names."""

    target: ColumnRequest
    sequence: ColumnRequest | None
    time: str | None
    inputs: list[ColumnRequest]  # the candidates, unless the user has listed them
    other_targets: list[str]

    def requests(self) -> list[ColumnRequest]:
        return [request for request in (*self.inputs, self.target, self.sequence) if request is not None]


def load_tables(variants: Sequence[TableOptions], base: Path) -> list[Data]:
    """The data of each variant. Those that name one file and read it in one way share one pass over it."""
    paths = [_find_table(task, base) for task in variants]
    sharing: dict[tuple[Path, Dialect], list[int]] = {}
    for index, task in enumerate(variants):
        sharing.setdefault((paths[index], dialect_of(task)), []).append(index)

    loaded = {}
    for (path, dialect), indices in sharing.items():
        file = open_table(path, dialect, ("target", variants[indices[0]].target))
        targets = {task.target for task, other in zip(variants, paths, strict=True) if other.samefile(path)}
        roles = [_roles(variants[index], file, targets) for index in indices]
        requests = (request for each in roles for request in each.requests())
        table = read_table(file, requests, {each.time for each in roles if each.time})
        for index, each in zip(indices, roles, strict=True):
            loaded[index] = _data(variants[index], table, each)
    return [loaded[index] for index in range(len(variants))]


def _find_table(task: TableOptions, base: Path) -> Path:
    path = locate(task.path, base)
    if not path.exists():
        remedy = "Give a CSV or Parquet file, from the sweep file's folder or the working folder."
        raise SpecError("path", task.path, f"no such file. {remedy}")
    return path


def _roles(task: TableOptions, file: TableFile, targets: Collection[str]) -> _Roles:
    target = find_column("target", task.target, file.names)
    sequence = None if task.sequence is None else find_column("sequence", task.sequence, file.names)
    time = task.time if task.time in (None, FILE_ORDER) else find_column("time", str(task.time), file.names)
    if sequence == target:
        raise SpecError("sequence", sequence, "is the target. Name the column that says which sequence a row is in.")

    other_targets = []
    if task.inputs:
        names = list(dict.fromkeys(find_column("inputs", name, file.names) for name in task.inputs))
        if target in names:
            problem = "is the target, so the model would read its own answer."
            raise SpecError("inputs", target, f"{problem} Remove it from inputs.")
        if sequence in names:
            raise SpecError("inputs", sequence, "is the sequence's name. Remove it from inputs.")
    else:
        other_targets = [find_column("target", name, file.names) for name in sorted(targets)]
        other_targets = [name for name in dict.fromkeys(other_targets) if name not in (target, sequence)]
        names = [name for name in file.names if name not in (target, sequence, *other_targets)]
    return _Roles(
        ColumnRequest(target, _TARGET_KINDS.get(task.target_type), is_target=True),
        None if sequence is None else ColumnRequest(sequence, "category", keeps_na=True),
        time,
        [ColumnRequest(name) for name in names],
        other_targets,
    )


def _data(task: TableOptions, table: ReadTable, roles: _Roles) -> Data:
    target = table.columns[roles.target]
    sequence = None if roles.sequence is None else table.columns[roles.sequence]
    rows = order_for_training(table, sequence, roles.time, target.name)
    splits = split_rows(task, rows)
    is_training = pl.Series(splits.is_training)

    targets, objective, classes, missing_targets, target_sample = code_target(
        target, rows, is_training, task.target_type
    )
    columns, codes, left_out = _choose_inputs(task, table, roles, rows, is_training, target_sample)
    sequence_notes = _sequence_notes(sequence, columns, rows, splits)
    inputs, missing, spikes = code_inputs(columns, codes, rows, table.cell_reader)
    described = {code["name"]: describe_code(code, missing[index], spikes[index]) for index, code in enumerate(codes)}
    notes = [
        _target_note(target.name, classes, missing_targets),
        *rows.notes(),
        *sequence_notes,
        *_column_notes(table.file, roles, described, left_out),
        _split_note(rows, splits),
    ]

    size = task.window or (_SEQUENCE_WINDOW if splits.by_sequence else _SERIES_WINDOW)
    train = windows(inputs, targets, splits.ranges[0], size, task.context)
    valid, test = (
        windows(inputs, targets, ranges, max(size, _STREAM_WINDOW), max(task.context, _STREAM_CONTEXT))
        for ranges in splits.ranges[1:]
    )
    codebook = {
        "kind": "columns",
        "columns": codes,
        "classes": classes,
        "decimal": table.cell_reader.decimal,
        "sequence": None if sequence is None else sequence.name,
        "time": None if rows.rule is None else rows.rule._asdict(),
    }
    data = Data(
        train,
        valid,
        test,
        objective,
        features=sum(len(code["categories"]) if "categories" in code else 1 for code in codes),
        codebook=codebook,
        notes=notes,
        most_lookahead=task.context if len(train) > len(splits.ranges[0]) else None,
        batch_size=min(max(len(train) // _LEAST_STEPS_AN_EPOCH, 1), _BATCH_SIZE),
    )
    return _balanced_if_a_class_is_rare(task, data)


def _choose_inputs(
    task: TableOptions,
    table: ReadTable,
    roles: _Roles,
    rows: OrderedRows,
    is_training: pl.Series,
    target_sample: pl.Series,
) -> tuple[list[TableColumn], list[dict[str, Any]], dict[str, str]]:
    """The columns that become inputs, their codes, and the reason why each other candidate does not."""
    columns, codes, left_out = [], [], {}
    for column in (table.columns[request] for request in roles.inputs):
        reason = None if task.inputs else _reason_by_role(column.name, table, roles, rows)
        if reason is None and column.kind == "unusable":
            reason = "it holds dates, lists or too many different texts"
        if reason is None:
            values = rows.of(column)
            trained = values.filter(is_training)
            reason = reason_not_to_code(column, trained)
            if reason is None and not task.inputs:
                reason = reason_to_leave_out(column, values, trained, target_sample)
        if reason is None:
            columns.append(column)
            codes.append(learn_code(column, values, trained, keeps_spikes=task.spikes == "keep"))
        elif task.inputs:
            raise SpecError("inputs", column.name, f"cannot be used, because {reason}. Remove it from inputs.")
        elif column.kind is not None or not column.name.startswith(UNNAMED):  # not for a separator at each line's end
            left_out[column.name] = reason
    if not codes:
        reasons = "".join(f" {name} is left out, because {reason}." for name, reason in left_out.items())
        remedy = f"List some in inputs, as in {set_argument('inputs', ['COLUMN', 'COLUMN'])}."
        raise SpecError("inputs", NO_VALUE, f"no column is left to use.{reasons} {remedy}")
    return columns, codes, left_out


def _reason_by_role(name: str, table: ReadTable, roles: _Roles, rows: OrderedRows) -> str | None:
    """The reason why a column is by default no input, whatever its values, or None."""
    if name.startswith(UNNAMED) or name in table.file.index_columns:
        return "it has no name"
    if name in table.file.partition_columns:
        return "it only names the folder's parts. To use it, name it in task.inputs"
    rule = rows.rule
    is_the_time = rule is not None and name == rule.columns[0] and "year" not in rule.parts
    if rule is not None and is_the_time and (rule.is_chosen or rule.day is not None):
        return "it orders the rows"
    if table.time_columns[name].kind == "date" and roles.time != FILE_ORDER:
        return "it holds dates"
    return None


def _balanced_if_a_class_is_rare(task: TableOptions, data: Data) -> Data:
    objective = data.objective
    if not isinstance(objective, Classification) or task.class_weights is not None:
        return data
    counts = objective.counts(data.train.scored_targets())
    if not has_rare_class(counts):
        return data
    rarest = min((index for index in range(len(counts)) if counts[index]), key=lambda index: counts[index])
    share = counts[rarest] / counts.sum()
    rare = f"classes: {data.codebook['classes'][rarest]!r} has only {share:.2%} of the training rows"
    if task.metric is not None and fold(task.metric) != fold(BalancedAccuracy.name):
        remedy = both_spellings("class_weights", "balanced")
        note = f"{rare}. The loss is unweighted, because metric is set. To weight it, set {remedy}"
        return replace(data, notes=[*data.notes, note])
    note = f"{rare}, so every class weighs the same in the loss and in the metric, {BalancedAccuracy.name}"
    return replace(with_scoring(data, None, "balanced"), notes=[*data.notes, note])


def _target_note(name: str, classes: Sequence[str] | None, missing: int) -> str:
    note = f"{name}: the target, {len(classes)} classes" if classes else f"{name}: the target, numbers"
    return f"{note}; {missing:,} missing values are not scored" if missing else note


def _sequence_notes(
    sequence: TableColumn | None, inputs: Sequence[TableColumn], rows: OrderedRows, splits: RowSplits
) -> list[str]:
    if sequence is not None:
        how = "split at random" if splits.by_sequence else "too few to hold any out, so each is split"
        return [f"{sequence.name}: {len(rows.sequence_starts):,} sequences, {how}"]
    for column in (column for column in inputs if column.kind == "category"):
        values = rows.of(column)
        if 3 <= values.n_unique() <= len(values) // 2 and has_one_run_for_each_value(values):
            remedy = f"If {column.name} names several, give that as {both_spellings('sequence', column.name)}"
            return [f"sequence: not given, so this is one series. {remedy}"]
    return []


def _column_notes(file: TableFile, roles: _Roles, described: dict[str, str], left_out: dict[str, str]) -> list[str]:
    notes = []
    unlisted = []
    requested = {request.name for request in roles.requests()}
    for name in file.names:
        if name in described:
            notes.append(f"{name}: {described[name]}")
        elif name in left_out:
            notes.append(f"{name}: left out, because {left_out[name]}")
        elif name in roles.other_targets:
            notes.append(f"{name}: left out, because it is another target of this sweep")
        elif name not in requested and not name.startswith(UNNAMED):
            unlisted.append(name)
    if unlisted:
        notes.append(f"{', '.join(unlisted)}: left out, because inputs does not list them")
    return notes


def _split_note(rows: OrderedRows, splits: RowSplits) -> str:
    sizes = (int((ends - firsts).sum()) for _, firsts, ends in (ranges.T for ranges in splits.ranges))
    note = "rows: " + ", ".join(f"{size:,} {name}" for size, name in zip(sizes, SPLIT_NAMES, strict=True))
    if splits.by_sequence:
        return note
    return f"{note}, in the file's order" if rows.rule is None else f"{note}, in time order"

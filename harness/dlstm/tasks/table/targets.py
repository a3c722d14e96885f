"""A table's target column as numbers or classes."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dlstm.support.errors import NO_VALUE, SpecError
from dlstm.tasks.objectives import Classification, Objective, Regression
from dlstm.tasks.table.advice import both_spellings
from dlstm.tasks.table.columns import MOST_CODES, TableColumn
from dlstm.tasks.table.inputs import for_each_category, sample_of
from dlstm.tasks.table.ordered_rows import OrderedRows
from dlstm.tasks.table.spikes import mean_and_deviation

_MOST_CLASSES = 10_000
_RARE = 1 / 20  # of the commonest class's rows
_LEAST_RARE_ROWS = 10  # fewer are more likely slips than a class to find


class CodedTarget(NamedTuple):
    """A target column as the objective takes it."""

    targets: NDArray[Any]
    objective: Objective
    classes: list[str] | None  # their names
    missing: int  # how many rows have no target
    sample: pl.Series  # of the training rows: numbers, or the indices of classes


def code_target(column: TableColumn, rows: OrderedRows, is_training: pl.Series, target_type: str | None) -> CodedTarget:
    """The target in the order of `rows`. Numbers are standardised by the training rows."""
    if column.kind == "unusable" or not (rows.of(column).is_not_null() & is_training).any():
        raise SpecError("target", column.name, "has no numbers, texts or truth values in the training rows.")
    values = rows.of(column)
    as_classes = _as_classes(column, values, target_type)
    if as_classes is not None:
        indices, classes = as_classes
        targets = indices.fill_null(int(Classification.unscored)).to_numpy()
        sample = sample_of(indices.filter(is_training))
        return CodedTarget(targets, Classification(len(classes)), classes, values.null_count(), sample)

    origin = column.origin or 0.0
    trained = values.filter(is_training)
    mean, deviation = mean_and_deviation(trained)
    objective = Regression(origin + mean, deviation or 1.0)
    precision = np.float32 if abs(objective.mean) < 1000 * objective.scale else np.float64
    targets = np.add(values.to_numpy(), origin, dtype=precision)
    return CodedTarget(targets, objective, None, values.null_count(), sample_of(trained))


def has_rare_class(counts: NDArray[np.int64]) -> bool:
    """Whether accuracy would hardly notice a network that never answers with one of the classes.

    Among many classes some are always rare, so there the commonest must have nearly all rows.
    """
    commonest = counts.max()
    if 0 < counts.sum() - commonest < _RARE * commonest:
        return True
    return len(counts) <= MOST_CODES and bool(((counts >= _LEAST_RARE_ROWS) & (counts < _RARE * commonest)).any())


def _as_classes(column: TableColumn, values: pl.Series, target_type: str | None) -> tuple[pl.Series, list[str]] | None:
    """The index of each row's class, and the names of the classes. None if the target is a number."""
    if column.kind != "number":
        classes = sorted(values.drop_nulls().unique().cast(pl.String))
        if not 2 <= len(classes) <= _MOST_CLASSES:
            problem = f"has {len(classes):,} classes. Use a column with 2 to {_MOST_CLASSES:,}, or one of numbers."
            raise SpecError("target", column.name, problem)
        indices = {label: index for index, label in enumerate(classes)}
        return for_each_category(values, indices.get, pl.Int32), classes

    distinct = sorted(column.distinct_numbers)
    names = [f"{value:.15g}" for value in distinct]
    if target_type is None and len(distinct) == 2:
        differs_from_origin = values != 0
        is_second = differs_from_origin if column.origin == distinct[0] else ~differs_from_origin
        return is_second.cast(pl.Int32), names
    if target_type is None and 3 <= len(distinct) <= MOST_CODES and all(value.is_integer() for value in distinct):
        remedy = (
            f"Set {both_spellings('target_type', 'class')} if those are codes for classes, "
            f"or {both_spellings('target_type', 'number')} if they are counts."
        )
        raise SpecError("target_type", NO_VALUE, f"{column.name} holds only {', '.join(names)}. {remedy}")
    return None

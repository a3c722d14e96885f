"""Columns as the network's inputs and targets. Everything here is learned from the training rows alone."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dlstm.support.errors import SpecError
from dlstm.tasks.objectives import Classification, Objective, Regression
from dlstm.tasks.table.columns import NUMBER, UNUSABLE, Column, ColumnReader
from dlstm.tasks.table.files import UNNAMED

_MOST_CATEGORIES, _MOST_CLASSES = 256, 10_000


class Rows:
    """The table's rows with each sequence's together, and otherwise in the order of the file."""

    def __init__(self, reader: ColumnReader, sequence: str | None) -> None:
        self.count, self.order, self.lengths = reader.rows, None, np.array([reader.rows])
        if sequence is not None:
            labels = reader.columns[sequence].values()
            if labels.has_nulls():
                row = labels.is_null().arg_true()[0] + 1
                raise SpecError("sequence", sequence, f"is empty in row {row:,}. Give every row its sequence.")
            known = labels.unique(maintain_order=True)
            numbers = labels.cast(pl.Enum(known.cast(pl.String))).to_physical().to_numpy()
            self.lengths = np.bincount(numbers)
            if (numbers[1:] < numbers[:-1]).any():
                self.order = np.argsort(numbers, kind="stable")
        ends = self.lengths.cumsum()
        self.stretches = np.stack([ends - self.lengths, ends - self.lengths, ends], 1)  # as `windows` takes them

    def of(self, column: Column) -> pl.Series:
        values = column.values() if self.order is None else column.values().gather(self.order)
        return values if column.kind == NUMBER else _in_one_spelling(values)

    def filled(self, values: pl.Series) -> pl.Series:
        """Each gap takes the last value before it in its own sequence."""
        if not values.has_nulls() or len(self.lengths) == 1:
            return values.forward_fill()
        sequence = pl.Series(np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths))
        return values.to_frame().select(pl.first().forward_fill().over(sequence)).to_series()


def reason_to_leave_out(column: Column, values: pl.Series, trained: pl.Series, chosen: bool) -> str | None:
    """A column that the user has `chosen` is left out only if it cannot be coded."""
    if not trained.count():
        return "it has no value in the training rows"
    if column.kind != NUMBER and (count := trained.drop_nulls().n_unique()) > _MOST_CATEGORIES:
        return f"it has {count:,} different texts, and the limit for categories is {_MOST_CATEGORIES}"
    if chosen:
        return None
    if column.name.startswith(UNNAMED):
        return "it has no name"
    if (trained == trained.drop_nulls()[0]).all():
        return "it is constant in the training rows"
    if column.kind != NUMBER:
        return "nearly every row has its own text" if 2 * count > max(trained.count(), 20) else None
    steps = values.head(10_000).diff().drop_nulls()
    even = len(steps) > 2 and steps.min() > 0 and steps.std() < 1e-2 * steps.mean()  # type: ignore[operator]
    return "it only counts the rows" if even and values.is_sorted() else None


def could_name_sequences(labels: pl.Series) -> bool:
    """Whether each label has one unbroken run of rows."""
    codes = labels.to_physical()
    runs = 1 + codes[1:].ne_missing(codes[:-1]).sum()
    return 3 <= runs <= len(labels) // 2 and runs == labels.n_unique()


def learn_code(column: Column, trained: pl.Series) -> dict[str, Any]:
    if column.kind == NUMBER:
        return {"name": column.name, **vars(_moments(column, trained))}
    return {"name": column.name, "categories": sorted(trained.drop_nulls().unique().cast(pl.String))}


def apply_code(code: Mapping[str, Any], column: Column, values: pl.Series) -> NDArray[np.float32]:
    """A standardised number, with 0 before the first value; or a category's index, with -1 for none that is known."""
    if "categories" in code:
        return _indices(values, code["categories"], -1).cast(pl.Float32).to_numpy()
    centre = code["mean"] - (column.origin or 0.0)
    return ((values.cast(pl.Float32) - centre) / code["scale"]).fill_null(0).to_numpy()


def describe(code: Mapping[str, Any], gaps: int) -> str:
    if "categories" in code:
        done = f"{len(code['categories'])} categories, one-hot"
    else:
        done = f"numbers, standardised (mean {code['mean']:.4g}, deviation {code['scale']:.4g})"
    return done + f"; {gaps:,} missing values filled from the past" * (gaps > 0)


def code_target(
    column: Column, values: pl.Series, training: pl.Series, kind: str | None
) -> tuple[NDArray[Any], Objective, list[str] | None]:
    """The targets, the objective, and the names of the classes if there are any."""
    if column.kind == UNUSABLE or not values.filter(training).count():
        raise SpecError("target", column.name, "has no numbers, texts or truth values in the training rows.")
    if column.kind == NUMBER and (kind == "number" or len(column.sample) != 2):
        objective = _moments(column, values.filter(training))
        precision = np.float32 if abs(objective.mean) < 1000 * objective.scale else np.float64
        return np.add(values.to_numpy(), column.origin or 0.0, dtype=precision), objective, None
    if column.kind == NUMBER:
        classes = [f"{value:.15g}" for value in sorted(column.sample)]
        second = (values != 0) == (column.origin == min(column.sample))
        return second.cast(pl.Int32).fill_null(int(Classification.unscored)).to_numpy(), Classification(2), classes
    classes = sorted(values.drop_nulls().unique().cast(pl.String))
    if not 2 <= len(classes) <= _MOST_CLASSES:
        problem = f"has {len(classes):,} classes. Use a column with 2 to {_MOST_CLASSES:,}, or one of numbers."
        raise SpecError("target", column.name, problem)
    return _indices(values, classes, int(Classification.unscored)).to_numpy(), Classification(len(classes)), classes


def _moments(column: Column, trained: pl.Series) -> Regression:
    mean, deviation = trained.to_frame().select(mean=pl.first().mean(), deviation=pl.first().std(ddof=0)).row(0)
    return Regression((column.origin or 0.0) + mean, deviation or 1.0)


def _meaning(label: str) -> str:
    """Labels that differ in letter case or Unicode form are one category. Single letters keep their case."""
    label = unicodedata.normalize("NFKC", label)
    return label.casefold() if len(label) > 1 else label


def _in_one_spelling(labels: pl.Series) -> pl.Series:
    """Each category in its commonest spelling."""
    counts = labels.drop_nulls().cast(pl.Categorical).alias("label").value_counts().cast({"label": pl.String})
    spellings = counts.sort("count", "label")["label"].to_list()
    commonest = {_meaning(label): label for label in spellings}
    if len(commonest) == len(spellings):
        return labels
    usual = [commonest[_meaning(label)] for label in spellings]
    return labels.cast(pl.String).replace(spellings, usual).cast(pl.Categorical)


def _indices(values: pl.Series, known: Sequence[str], absent: int) -> pl.Series:
    places = {_meaning(label): index for index, label in enumerate(known)}
    present = values.drop_nulls().unique().cast(pl.String).to_list()
    lookup = pl.Series([places.get(_meaning(label), absent) for label in present], dtype=pl.Int32)
    return lookup.gather(values.cast(pl.Enum(present)).to_physical()).fill_null(absent)

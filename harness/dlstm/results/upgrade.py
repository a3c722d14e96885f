"""Folders of an earlier format, seen as today's. Format 2 added the tables and columns that the analysis reads."""

import polars as pl

from dlstm.results.schema import schemas
from dlstm.spec.train import EARLIER_VALUES

_ADDED_TABLES = ("growth", "units", "test_parts")


def upgraded_tables(old: dict[str, pl.LazyFrame]) -> dict[str, pl.LazyFrame]:
    """What was not measured then is null, and a table that did not exist is empty."""
    empty = {table: pl.DataFrame(schema.empty_table()).lazy() for table, schema in schemas([]).items()}
    tables = {table: empty[table] for table in _ADDED_TABLES}
    for table, frame in old.items():
        tables[table] = pl.concat([empty[table], frame], how="diagonal")
        if table == "trials":
            tables[table] = tables[table].with_columns(
                pl.col(name).fill_null(value) for name, value in EARLIER_VALUES.items()
            )
    return tables

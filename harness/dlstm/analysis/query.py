"""SQL over the tables of one or several results folders."""

from collections.abc import Sequence

import polars as pl

from dlstm.results.folder import TABLES
from dlstm.results.reader import Results, Tables, reading
from dlstm.spec.errors import SpecError

_FOLDER_STEP = 10_000_000


def query(sources: Sequence[Results], sql: str) -> pl.DataFrame:
    try:
        return reading(list(sources), lambda: pl.SQLContext(_together(sources)).execute(sql).collect())
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n\nResolved plan")[0].replace("\n\n", " ").strip()
        remedy = "The tables are trials, epochs and blocks; `SELECT * FROM trials LIMIT 0` shows a table's columns."
        if "offset" in sql.lower() and "parser" in cause:
            remedy = 'The column "offset" is a keyword in SQL, so write it in double quotes.'
        raise SpecError("SQL", sql, f"{cause}\n{remedy}") from None


def _together(sources: Sequence[Results]) -> Tables:
    """Several folders' trials get numbers of their own, or a join on `trial` would mix them up."""
    if len(sources) == 1:
        return sources[0].scan()
    parts: dict[str, list[pl.LazyFrame]] = {table: [] for table in TABLES}
    for index, results in enumerate(sources):
        for table, frame in results.scan().items():
            if table == "trials":
                frame = frame.with_columns(folder=pl.lit(str(results.path)), folder_trial="trial")
            parts[table].append(frame.with_columns(pl.col("trial") + index * _FOLDER_STEP))
    return {table: pl.concat(frames, how="diagonal_relaxed") for table, frames in parts.items()}

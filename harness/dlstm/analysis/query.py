"""SQL over the tables of one or several results folders."""

from collections.abc import Sequence
from importlib.resources import files

import polars as pl

from dlstm.analysis.folders import concatenated, like_for_like, stored_config
from dlstm.analysis.ranking import RANKING_ENGINE, lazy_ranking, with_rank
from dlstm.results.folder import TABLES
from dlstm.results.reader import Results, Tables, reading
from dlstm.spec.fields import fold
from dlstm.spec.files import DASHBOARDS
from dlstm.support.errors import SpecError, suggestion

_TABLE_NAMES = (*reversed(TABLES), "ranking")
_LISTINGS = {"queries": "These names, and what each answers.", "tables": "Each table's columns and their types."}


def query(sources: Sequence[Results], sql: str) -> pl.DataFrame:
    """Return the result of a query on the folders' tables, and on their ranking as the table `ranking`.

    `sql` may also be the name of a shipped query, or `queries` or `tables` for a list of those.
    """
    is_name = len(sql.split()) < 2 and "*" not in sql and "(" not in sql
    if is_name:
        return _run_named(sources, sql)

    def run() -> pl.DataFrame:
        tables = concatenated(sources)
        if "ranking" not in sql:  # with several folders, even preparing that table reads their trials
            return pl.SQLContext(tables).execute(sql).collect()
        return pl.SQLContext(tables, ranking=_ranking_table(sources)).execute(sql).collect(engine=RANKING_ENGINE)

    try:
        return reading(list(sources), run)
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n\nResolved plan")[0].replace("\n\n", " ").strip()
        remedy = f"The tables are {', '.join(_TABLE_NAMES)}; `dlstm query DIR tables` lists their columns."
        if "offset" in sql.lower() and "parser" in cause:
            remedy = 'The column "offset" is a keyword in SQL, so write it in double quotes.'
        raise SpecError("SQL", sql, f"{cause}\n{remedy}") from None


def named_queries() -> dict[str, str]:
    """Return the SQL of each shipped query. Its first line is a comment that says what it answers."""
    entries = sorted((entry for entry in files(DASHBOARDS).iterdir() if entry.name.endswith(".sql")), key=str)
    return {entry.name.removesuffix(".sql"): entry.read_text(encoding="utf-8") for entry in entries}


def _ranking_table(sources: Sequence[Results]) -> pl.LazyFrame:
    ranked = with_rank(lazy_ranking(like_for_like(sources).tables["trials"]))
    ranked = ranked.cast({pl.UInt32: pl.Int64})  # as SQL's own counts are, so that a difference can be negative
    return ranked.select("rank", stored_config(), pl.exclude("rank", "config"))


def _run_named(sources: Sequence[Results], name: str) -> pl.DataFrame:
    shipped = named_queries()
    if fold(name) == "tables":
        return reading(list(sources), lambda: _columns(concatenated(sources) | {"ranking": _ranking_table(sources)}))
    if fold(name) == "queries":
        purposes = {known: sql.splitlines()[0].removeprefix("-- ") for known, sql in shipped.items()} | _LISTINGS
        return pl.DataFrame({"name": list(purposes), "answers": list(purposes.values())})
    for known, sql in shipped.items():
        if fold(known) == fold(name):
            return query(sources, sql)
    raise SpecError("SQL", name, f"is neither SQL nor a query's name. {suggestion(name, [*shipped, *_LISTINGS])}")


def _columns(tables: Tables) -> pl.DataFrame:
    """Return the name and the type of every column of every table."""
    rows = []
    for table in _TABLE_NAMES:
        for column, dtype in tables[table].collect_schema().items():
            rows.append((table, column, str(dtype.base_type())))
    return pl.DataFrame(rows, ["table", "column", "type"], orient="row")

"""SQL over the tables of one or several results folders."""

from collections.abc import Sequence
from importlib.resources import files

import polars as pl

from dlstm.analysis.folders import end_to_end
from dlstm.results.folder import TABLES
from dlstm.results.reader import Results, Tables, reading
from dlstm.spec.fields import fold
from dlstm.spec.files import DASHBOARDS
from dlstm.support.errors import SpecError, suggestion

_LISTINGS = {"queries": "These names, and what each answers.", "tables": "Each table's columns and their types."}


def query(sources: Sequence[Results], sql: str) -> pl.DataFrame:
    """`sql` may also be the name of a shipped query, or `queries` or `tables` for a list of those."""
    if len(sql.split()) < 2 and not set(sql) & set("*("):
        return _by_name(sources, sql)
    try:
        return reading(list(sources), lambda: pl.SQLContext(end_to_end(sources)).execute(sql).collect())
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n\nResolved plan")[0].replace("\n\n", " ").strip()
        remedy = f"The tables are {', '.join(reversed(TABLES))}; `dlstm query DIR tables` lists their columns."
        if "offset" in sql.lower() and "parser" in cause:
            remedy = 'The column "offset" is a keyword in SQL, so write it in double quotes.'
        raise SpecError("SQL", sql, f"{cause}\n{remedy}") from None


def named_queries() -> dict[str, str]:
    """The SQL of each. Its first line is a comment that says what it answers."""
    found = sorted((entry for entry in files(DASHBOARDS).iterdir() if entry.name.endswith(".sql")), key=str)
    return {entry.name.removesuffix(".sql"): entry.read_text(encoding="utf-8") for entry in found}


def _by_name(sources: Sequence[Results], name: str) -> pl.DataFrame:
    known = named_queries()
    if fold(name) == "tables":
        return reading(list(sources), lambda: _columns(end_to_end(sources)))
    if fold(name) == "queries":
        purposes = {each: sql.splitlines()[0].removeprefix("-- ") for each, sql in known.items()} | _LISTINGS
        return pl.DataFrame({"name": list(purposes), "answers": list(purposes.values())})
    for each, sql in known.items():
        if fold(each) == fold(name):
            return query(sources, sql)
    raise SpecError("SQL", name, f"is neither SQL nor a query's name. {suggestion(name, [*known, *_LISTINGS])}")


def _columns(tables: Tables) -> pl.DataFrame:
    schemas = {table: tables[table].collect_schema() for table in reversed(TABLES)}
    rows = [
        (table, column, str(kind.base_type())) for table, schema in schemas.items() for column, kind in schema.items()
    ]
    return pl.DataFrame(rows, ["table", "column", "type"], orient="row")

"""`dlstm query`: the result of some SQL, as a table, CSV, JSON or Parquet."""

import sys
from argparse import ArgumentParser, Namespace

import polars as pl

from dlstm.analysis.folders import open_folders
from dlstm.analysis.query import query
from dlstm.cli.arguments import add_folders, add_format
from dlstm.support.errors import SpecError
from dlstm.support.spreadsheets import spreadsheet_safe


def add_arguments(command: ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_folders(command)
    command.add_argument(
        "sql", metavar="SQL", help="SQL, or a query's name such as best; queries and tables list what there is"
    )
    add_format(command, ["table", "csv", "json", "parquet"])


def run(arguments: Namespace) -> None:
    """Print the query's result."""
    if arguments.format == "parquet" and sys.stdout.isatty():
        raise SpecError("--format", "parquet", "is binary. Send it to a file, as in `> answer.parquet`.")
    result = query(open_folders(arguments.folders), arguments.sql)
    if arguments.format == "parquet":
        result.write_parquet(sys.stdout.buffer)
    elif arguments.format == "json":
        print(result.write_json())
    elif arguments.format == "csv":
        print(_csv(result), end="")
    else:
        print(_table(result))


def _csv(result: pl.DataFrame) -> str:
    for name, dtype in result.schema.items():
        if dtype.is_nested():
            raise SpecError("--format", "csv", f"cannot hold the lists in column {name}. Use json or parquet.")
    return spreadsheet_safe(result).write_csv()


def _table(result: pl.DataFrame) -> str:
    """Return a Markdown table in which no row, column or cell is cut short."""
    with pl.Config(
        tbl_formatting="ASCII_MARKDOWN",
        tbl_hide_dataframe_shape=True,
        tbl_hide_column_data_types=True,
        tbl_cell_numeric_alignment="RIGHT",
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=-1,
        fmt_str_lengths=10_000,
        fmt_table_cell_list_len=-1,
    ):
        return str(result)

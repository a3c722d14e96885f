"""`dlstm query`"""

import sys
from argparse import ArgumentParser, Namespace

import polars as pl

from dlstm.analysis.query import query
from dlstm.results.reader import Results
from dlstm.support.errors import SpecError
from dlstm.support.spreadsheets import spreadsheet_safe


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("folders", nargs="+", metavar="DIR", help="results folders")
    command.add_argument(
        "sql", metavar="SQL", help="SQL; or a query's name, such as best; or queries or tables for a list"
    )
    command.add_argument("--format", type=str.lower, choices=["table", "csv", "json", "parquet"], default="table")


def run(arguments: Namespace) -> None:
    if arguments.format == "parquet" and sys.stdout.isatty():
        raise SpecError("--format", "parquet", "is binary. Send it to a file, as in `> answer.parquet`.")
    answer = query([Results(folder) for folder in arguments.folders], arguments.sql)
    if arguments.format == "parquet":
        answer.write_parquet(sys.stdout.buffer)
    elif arguments.format == "json":
        print(answer.write_json())
    elif arguments.format == "csv":
        print(_csv(answer), end="")
    else:
        print(_table(answer))


def _csv(answer: pl.DataFrame) -> str:
    if nested := [name for name, kind in answer.schema.items() if kind.is_nested()]:
        raise SpecError("--format", "csv", f"cannot hold the lists in column {nested[0]}. Use json or parquet.")
    return spreadsheet_safe(answer).write_csv()


def _table(answer: pl.DataFrame) -> str:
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
        return str(answer)

"""A table's rows in batches, from a file or a folder of any format that the task reads."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from dlstm.spec.fields import fold
from dlstm.support.errors import DlstmError, SpecError, suggestion
from dlstm.support.files import PARQUET_SUFFIXES

UNNAMED = "unnamed column "
BATCH_BYTES = 1 << 20
_BATCH_ROWS = 1 << 17

Result = TypeVar("Result")
Frames: TypeAlias = Iterator[pl.DataFrame]


class Dialect(NamedTuple):
    """The options that settle what a file leaves open. None means that it is worked out."""

    separator: str | None
    decimal: str | None
    encoding: str | None
    row_names: bool
    missing: tuple[str, ...]


def find_column(field: str, wanted: str, names: Sequence[str]) -> str:
    """A column's name as the file spells it."""
    found = [name for name in names if name == wanted] or [name for name in names if fold(name) == fold(wanted)]
    if len(found) > 1:
        raise SpecError(field, wanted, f"could be any of the columns {found}. Type it exactly.")
    if not found:
        raise SpecError(field, wanted, f"no such column. {suggestion(wanted, names[:60])}")
    return found[0]


class TableFile(ABC):
    """A table that can be read in batches, any number of times."""

    separator = ""  # of a CSV file, whose cells are all text
    categorical: Sequence[str] = ()  # the columns that the file declares to be categories
    index_columns: Sequence[str] = ()  # those that pandas wrote for its unnamed row index
    partition_columns: Sequence[str] = ()  # those that stand in the names of a folder's subfolders

    def __init__(self, path: Path, dialect: Dialect, names: Sequence[str]) -> None:
        self.path, self.dialect, self.names = path, dialect, list(names)
        for name, count in Counter(names).items():
            if count > 1:
                raise DlstmError(f"{path} has two columns named {name!r}. Rename one.")

    @abstractmethod
    def read(self, consume: Callable[[Frames], Result]) -> Result:
        """What `consume` makes of the batches. Text in them is stripped, and an empty text is null."""


def to_frame(batch: pa.RecordBatch | pa.Table) -> pl.DataFrame:
    """A batch for polars, with its categories as text and its text stripped."""
    frame = pl.DataFrame(batch).with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    return frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))


class TypedFile(TableFile):
    """A Parquet file, a partitioned Parquet folder or a Feather file. Its columns have types and nulls of their own."""

    def __init__(self, path: Path, dialect: Dialect, is_feather: bool = False) -> None:
        self.path = path
        self._batches: Callable[[], Iterable[pa.RecordBatch]]
        with self._naming_errors():
            if path.is_dir():
                schema = self._open_folder()
            elif is_feather:
                feather = pa.ipc.open_file(pa.memory_map(str(path)))
                schema = feather.schema
                self._batches = lambda: map(feather.get_batch, range(feather.num_record_batches))
            else:
                schema = pa.parquet.read_schema(path)
                self._batches = lambda: _parquet_batches(path)
        super().__init__(path, dialect, schema.names)
        pandas = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
        self.categorical = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        self.categorical += [each["name"] for each in pandas.get("columns", []) if each["pandas_type"] == "categorical"]
        self.index_columns = [name for name in schema.names if re.fullmatch(r"__index_level_\d+__", name)]

    def read(self, consume: Callable[[Frames], Result]) -> Result:
        """What `consume` makes of the batches."""
        with self._naming_errors():
            return consume(to_frame(_in_plain_types(rows)) for rows in _in_even_sizes(self._batches()))

    def _open_folder(self) -> pa.Schema:
        """Join a folder's files. Their columns may differ, and a subfolder such as month=3 gives one more."""
        found = (file.relative_to(self.path) for file in self.path.rglob("*") if file.is_file())
        visible = (file for file in found if not any(part.startswith((".", "_")) for part in file.parts))
        files = sorted((file for file in visible if file.suffix.lower() in PARQUET_SUFFIXES), key=_numbers_by_value)
        if not files:
            raise DlstmError(f"{self.path} is a folder without Parquet files. Name a file, or a Parquet folder.")
        schemas = [pa.parquet.read_schema(self.path / file) for file in files]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        self.partition_columns = list(dict.fromkeys(name for file in files for name in _partition_values(file)))
        for name in self.partition_columns:
            if name not in schema.names:
                schema = schema.append(pa.field(name, pa.string()))

        def batches() -> Iterator[pa.RecordBatch]:
            for file in files:
                for batch in _parquet_batches(self.path / file):
                    rows = pa.table(batch)
                    for name, value in _partition_values(file).items():
                        if name not in rows.column_names:
                            rows = rows.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(rows)))
                    yield from pa.concat_tables([schema.empty_table(), rows], promote_options="permissive").to_batches()

        self._batches = batches
        return schema

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowException as error:
            raise DlstmError(f"{self.path} cannot be read ({error}). Save the table again.") from None


def _parquet_batches(path: Path) -> Iterator[pa.RecordBatch]:
    return pa.parquet.ParquetFile(path, buffer_size=BATCH_BYTES, pre_buffer=False).iter_batches(_BATCH_ROWS)


def _partition_values(file: Path) -> dict[str, str | None]:
    pairs = (unquote(part).split("=", 1) for part in file.parent.parts if "=" in part)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def _numbers_by_value(file: Path) -> list[str]:
    """A sort key under which month=2 comes before month=10."""
    return [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", str(file))]


def _in_even_sizes(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Small batches joined and large ones cut, since the first rows decide what each column holds."""
    pending = []
    rows = 0
    for batch in batches:
        for first in range(0, len(batch), _BATCH_ROWS):
            pending.append(batch.slice(first, _BATCH_ROWS))
            rows += len(pending[-1])
            if 2 * rows >= _BATCH_ROWS:
                yield pa.Table.from_batches(pending)
                pending = []
                rows = 0
    if pending:
        yield pa.Table.from_batches(pending)


def _in_plain_types(rows: pa.Table) -> pa.Table:
    """Polars lacks some of Arrow's types, and takes only named time zones."""
    columns = []
    for column in rows.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        kind = column.type
        if pa.types.is_timestamp(kind):
            column = column.cast(pa.timestamp(kind.unit))  # in UTC
        elif pa.types.is_decimal(kind) and not pa.types.is_decimal128(kind):
            column = column.cast(pa.string()).cast(pa.float64())
        elif pa.types.is_float16(kind):
            column = column.cast(pa.float32())
        elif getattr(kind, "extension_name", None) == "pandas.period":
            column = column.cast(pa.int64())  # its months or days since 1970
        elif pa.types.is_nested(kind) or pa.types.is_interval(kind) or isinstance(kind, pa.BaseExtensionType):
            column = pa.nulls(len(column), pa.binary())  # no column of this type is used
        columns.append(column)
    return pa.table(columns, names=rows.column_names)

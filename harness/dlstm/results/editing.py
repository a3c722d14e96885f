"""The steps that a sweep and a repair share when they change a folder. A kill at any moment loses no row."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import filelock
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dlstm.results.commits import CommitRecord
from dlstm.results.folder import TABLES, Folder, batch_name
from dlstm.results.schema import to_arrow
from dlstm.support.errors import DlstmError
from dlstm.support.files import refuse_link

LOCK_NAME = ".lock"


@contextmanager
def locked(folder: Folder) -> Iterator[None]:
    """Hold the right to change a folder, which is made if need be. An OSError meanwhile says how to resume."""
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        for name in (LOCK_NAME, folder.staging.name, "weights", "checkpoints", *TABLES):
            refuse_link(folder.path / name)
        with _acquire_lock(folder):
            yield
    except BrokenPipeError:  # the command's output was closed, which is no fault of the folder
        raise
    except OSError as error:
        raise DlstmError(_explanation(folder, error)) from None


def finish_swaps(folder: Folder) -> None:
    """Complete a `replace_table` that was killed between its two renames."""
    for table in TABLES:
        current = folder.table_folder(table)
        if current != folder.path / table:
            refuse_link(current)
            current.rename(folder.path / table)


def replace_table(folder: Folder, table: str, rows: pl.DataFrame, last_batch: int, keep_in: Path | None = None) -> None:
    """Replace a table's files by one that holds `rows`. A reader sees the old files or the new one, and never both.

    The old files are deleted, unless `keep_in` names a folder for them.
    """
    current = folder.path / table
    staged = folder.staging / table
    current.mkdir(exist_ok=True)
    own = {file.name for file in folder.files(table)}
    # A user's other files go along. The staged folder gets its name last, because readers take it to be whole.
    unfinished = folder.staging / f"new-{table}"
    shutil.copytree(current, unfinished, symlinks=True, ignore=lambda at, _: own if Path(at) == current else ())
    folder.publish(unfinished / batch_name(last_batch, merged=True), parquet_content(rows))
    unfinished.rename(staged)
    old = keep_in / table if keep_in else folder.staging / f"old-{table}"
    current.rename(old)
    staged.rename(current)
    if not keep_in:
        shutil.rmtree(old)


def save_record(folder: Folder, record: CommitRecord) -> None:
    """Write `commits.json`."""
    folder.publish(folder.commits_file, record.content())


def parquet_content(rows: pl.DataFrame) -> bytes:
    """Return the content of a table's file."""
    sink = pa.BufferOutputStream()
    pq.write_table(to_arrow(rows), sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def _acquire_lock(folder: Folder) -> AbstractContextManager[object]:
    try:
        return filelock.FileLock(folder.path / LOCK_NAME, blocking=False).acquire()
    except filelock.Timeout:
        problem = f"Another sweep is writing to {folder.path}."
        raise DlstmError(f"{problem} Wait for it to end, or use another folder.") from None


def _explanation(folder: Folder, error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        problem = f"The disk that holds {folder.path} is full ({error.strerror})."
        remedy = "Make room or move the folder"
    elif error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        problem = f"{error.filename or folder.path} cannot be written ({error.strerror})."
        remedy = f"Make it writable or copy {folder.path} to a place that is"
    else:
        problem = f"The work on {folder.path} has stopped ({error})."
        remedy = "Remove the cause"
    return f"{problem} What was committed is safe. {remedy}, and run the command again to resume."

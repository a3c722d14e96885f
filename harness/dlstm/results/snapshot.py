"""A folder's table files as of one commit, and the files that it has lost.

`commits.json` says which files there must be. For batches that it does not record, which in formats 1 and 2 are all of
them, that is inferred from the files' numbers and from the rows of `trials`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dlstm.results.commits import CommitRecord, Span, TableBatches, spans_of
from dlstm.results.folder import DETAILS, TABLES, Folder, batch_name, batch_of, is_merged
from dlstm.results.schema import HAS_ROWS_IN, with_current_columns
from dlstm.support.errors import DlstmError

ADDED_IN_FORMAT = {"growth": 2, "units": 2, "test_parts": 2, "taps": 3}  # the tables that format 1 lacks
NO_BATCH = -1  # in place of a last batch, where there is none
_MOST_NAMED = 8  # spans of missing batches in one message


class MissingFilesError(DlstmError):
    """Committed files are not there. During a merge that can seem so for a moment, so readers try again."""


class MissingBatches(NamedTuple):
    """Consecutive batches of one table whose files are missing."""

    table: str
    first: int
    last: int
    files: str  # their names, for the user


@dataclass(frozen=True)
class Snapshot:
    """What a folder holds at one moment."""

    folder: Folder
    record: CommitRecord | None
    files: dict[str, list[Path]]  # each table's committed files, with every batch once
    surplus: list[Path]  # the other table files: of later batches, or of batches that a merged file also holds
    missing: list[MissingBatches]

    @property
    def last_batch(self) -> int:
        """The latest batch that is committed, or `NO_BATCH`."""
        return _last_batch(self.files["trials"])

    def refuse_missing_files(self) -> None:
        """Raise an error that names the missing files, if there are any."""
        if not self.missing:
            return
        names = [f"{each.table}/{each.files}" for each in self.missing[:_MOST_NAMED]]
        if len(self.missing) > _MOST_NAMED:
            names.append(f"and {len(self.missing) - _MOST_NAMED:,} more")
        raise MissingFilesError(f"{self.folder.path} is missing {', '.join(names)}. {self.folder.repair_remedy()}")


def take_snapshot(folder: Folder, format_version: int, unreadable: Collection[Path] = ()) -> Snapshot:
    """Return a folder's committed files and its missing batches. A sweep may be writing to it meanwhile.

    The `unreadable` files count as missing.
    """
    # In the opposite order to a commit's, so that whatever one listing promises is in the next.
    record = CommitRecord.read(folder)
    listed = {table: folder.files(table) for table in reversed(TABLES)}
    if unreadable:
        listed = {table: [file for file in files if file not in unreadable] for table, files in listed.items()}
    last = _last_batch(listed["trials"])
    if record and record.unfinished_tables and last > record.last_batch:
        record = record.finished()  # its `trials` file is there, so only the record is behind

    distinct = {table: without_repeats(listed[table]) for table in TABLES}
    files = {table: _up_to(distinct[table], last) for table in TABLES}
    surplus = []
    for table in TABLES:
        if len(files[table]) < len(listed[table]):
            surplus += sorted(set(listed[table]) - set(files[table]))

    recorded = record or CommitRecord()
    missing = [each for table in TABLES for each in _missing_batches(table, recorded.tables[table], distinct[table])]
    missing += _missing_unrecorded_trials(folder, distinct, recorded.last_batch)
    if last > recorded.last_batch:
        details = [table for table in DETAILS if format_version >= ADDED_IN_FORMAT.get(table, 1)]
        missing += _missing_unrecorded_details(details, distinct, recorded.last_batch)
    return Snapshot(folder, record, files, surplus, missing)


def scan_files(files: Sequence[Path], path_column: str | None = None) -> pl.LazyFrame:
    """Return the rows of some files of one table, whatever characters the folder's name has."""
    return pl.scan_parquet(list(files), glob=False, hive_partitioning=False, include_file_paths=path_column)


def without_repeats(files: list[Path]) -> list[Path]:
    """Return a table's files without those that its latest merged file also holds, as after a restore over it."""
    merged = [file for file in files if is_merged(file)]
    if not merged:
        return files
    return [merged[-1], *files[bisect_right(files, batch_of(merged[-1]), key=batch_of) :]]


def _up_to(files: list[Path], last: int) -> list[Path]:
    return files[: bisect_right(files, last, key=batch_of)]


def _last_batch(files: Sequence[Path]) -> int:
    return batch_of(files[-1]) if files else NO_BATCH


def _merged_batch(files: Sequence[Path]) -> int:
    return batch_of(files[0]) if files and is_merged(files[0]) else NO_BATCH


def _missing_batches(table: str, expected: TableBatches, files: Sequence[Path]) -> Iterator[MissingBatches]:
    """Yield what these files lack of the expected ones. A merged file stands for all the batches that it holds."""
    merged = _merged_batch(files)
    if expected.merged > merged:
        yield MissingBatches(table, 0, expected.merged, batch_name(expected.merged, merged=True))
    present = [batch_of(file) for file in files]
    for first, last in expected.batches:
        for start, end in _gaps(present, max(first, merged + 1), last):
            names = batch_name(start) if start == end else f"{batch_name(start)} to {batch_name(end)}"
            yield MissingBatches(table, start, end, names)


def _gaps(present: Sequence[int], first: int, last: int) -> Iterator[Span]:
    """Yield the spans from `first` to `last` that the ascending numbers in `present` leave out."""
    wanted = first
    for batch in present[bisect_left(present, first) : bisect_right(present, last)]:
        if batch > wanted:
            yield wanted, batch - 1
        wanted = batch + 1
    if wanted <= last:
        yield wanted, last


def _missing_unrecorded_trials(folder: Folder, files: Mapping[str, list[Path]], recorded: int) -> list[MissingBatches]:
    """Return the lost `trials` files after batch `recorded`. Every batch has one, and they are numbered in turn."""
    trials = files["trials"]
    merged_details = max(_merged_batch(files[table]) for table in DETAILS)
    last = max(_last_batch(trials), merged_details)
    # The newest batch of details may be a commit that was cut short, but the one before it was committed.
    implied = max(_last_batch(files[table]) for table in DETAILS) - 1
    if implied > last and folder.last_batch() < implied:  # a running sweep may have gone on since the listing
        last = implied

    shows_no_batch = last == recorded == NO_BATCH
    only_weights_are_left = shows_no_batch and folder.trials_with_weights() and folder.last_batch() == NO_BATCH
    if only_weights_are_left:
        return [MissingBatches("trials", 0, 0, "*.parquet")]
    lost_its_merged_file = not trials and last == merged_details > recorded
    if lost_its_merged_file:
        return list(_missing_batches("trials", TableBatches(merged=last), trials))
    return list(_missing_batches("trials", TableBatches(batches=((recorded + 1, last),)), trials))


def _missing_unrecorded_details(
    tables: Sequence[str], files: Mapping[str, list[Path]], recorded: int
) -> list[MissingBatches]:
    """Return the lost files of these tables after batch `recorded`, judging by the trials of each batch."""
    trials = files["trials"]
    unrecorded = tuple(str(file) for file in trials if not is_merged(file) and batch_of(file) > max(recorded, 0))
    with_rows = _batches_with_rows(unrecorded, trials[-1].stat().st_mtime_ns) if unrecorded else {}
    missing = []
    for table in tables:
        if recorded == NO_BATCH:  # or else the record shows how the table starts
            missing += _lost_start(table, files[table], trials)
        if files[table]:
            missing += _missing_batches(table, TableBatches(batches=with_rows.get(table, ())), files[table])
    return missing


def _lost_start(table: str, files: Sequence[Path], trials: Sequence[Path]) -> list[MissingBatches]:
    """Return the batches of a table's first file, a merged one or batch 0, if that file is lost."""
    if not files:
        return [MissingBatches(table, 0, _last_batch(trials), "*.parquet")]
    if is_merged(files[0]) or batch_of(files[0]) == 0:
        return []
    return [MissingBatches(table, 0, batch_of(trials[0]), trials[0].name)]


@lru_cache(maxsize=4)  # it reads every file, and a report takes many snapshots
def _batches_with_rows(trials_files: tuple[str, ...], _written_at: int) -> dict[str, tuple[Span, ...]]:
    """Return, for each table of details, the batches among these whose trials must have rows in it."""
    rows = with_current_columns("trials", scan_files([Path(file) for file in trials_files], "file")).group_by("file")
    batches = rows.agg(condition.any().alias(table) for table, condition in HAS_ROWS_IN.items()).sort("file").collect()
    return {table: spans_of([batch_of(Path(file)) for file in batches.filter(table)["file"]]) for table in DETAILS}

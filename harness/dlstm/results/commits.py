"""`commits.json`: which files the tables must have, and which commit was under way.

The writer saves it before a commit's files and again after them. So a file that it lists as committed and that is not
there has been lost, and the files that it lists as unfinished are the only ones that recovery may delete.
"""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

from dlstm.results.folder import TABLES, Folder, batch_of, damaged, is_merged
from dlstm.results.manifest import parse_json
from dlstm.support.files import refuse_link_out_of

Span: TypeAlias = tuple[int, int]  # the first and the last of some consecutive batches

_TABLE_SHAPE = {"merged": int, "batches": [[int]]}
_SHAPE = {
    "tables": dict.fromkeys(TABLES, _TABLE_SHAPE),
    "unfinished": {"tables": [str], "weights": [int]},
    "set_aside_at": int,
}


class TableBatches(NamedTuple):
    """The files of one table, by their batches. Spans keep the list short in a sweep of many batches."""

    merged: int = -1  # the batch of its merged file, or -1 if it has none
    batches: tuple[Span, ...] = ()  # the later batches that have a file

    def with_batch(self, batch: int) -> Self:
        """Return these and one later batch."""
        if self.batches and self.batches[-1][1] == batch - 1:
            return self._replace(batches=(*self.batches[:-1], (self.batches[-1][0], batch)))
        return self._replace(batches=(*self.batches, (batch, batch)))


@dataclass(frozen=True)
class CommitRecord:
    """The content of `commits.json`."""

    tables: Mapping[str, TableBatches] = field(default_factory=lambda: dict.fromkeys(TABLES, TableBatches()))
    unfinished_tables: Sequence[str] = ()  # the tables in which the next batch may already have a file
    unfinished_weights: Sequence[int] = ()  # the trials of that batch that have weights
    set_aside_at: int = 0  # when rows were last set aside, in milliseconds since 1970; the mirror drops their runs

    @classmethod
    def of_files(cls, files: Mapping[str, Sequence[Path]], set_aside_at: int) -> Self:
        """Return the record of tables that consist of exactly these files."""
        tables = {}
        for table in TABLES:
            merged = max((batch_of(file) for file in files[table] if is_merged(file)), default=-1)
            batches = [batch_of(file) for file in files[table] if not is_merged(file)]
            tables[table] = TableBatches(merged, spans_of(batches))
        return cls(tables, set_aside_at=set_aside_at)

    @classmethod
    def read(cls, folder: Folder) -> Self | None:
        """Return a folder's record. Formats 1 and 2 have none."""
        refuse_link_out_of(folder.path, folder.commits_file)
        if not folder.commits_file.is_file():
            return None
        try:
            stored = parse_json(folder.commits_file.read_bytes(), _SHAPE)
            tables = {}
            for table in TABLES:
                spans = tuple((first, last) for first, last in stored["tables"][table]["batches"])
                tables[table] = TableBatches(stored["tables"][table]["merged"], spans)
        except ValueError as error:
            remedy = "Restore it from a copy, or delete it: the next sweep writes it anew."
            raise damaged(folder.commits_file, error, remedy) from None
        return cls(tables, stored["unfinished"]["tables"], stored["unfinished"]["weights"], stored["set_aside_at"])

    @property
    def last_batch(self) -> int:
        """The latest batch that is recorded as committed, or -1."""
        trials = self.tables["trials"]
        return trials.batches[-1][1] if trials.batches else trials.merged

    def started(self, tables: Sequence[str], weights: Sequence[int]) -> Self:
        """Return the record to save before the next batch's files are written."""
        return replace(self, unfinished_tables=tables, unfinished_weights=weights)

    def finished(self) -> Self:
        """Return the record to save once the unfinished batch has all its files."""
        tables = {
            table: batches.with_batch(self.last_batch + 1) if table in self.unfinished_tables else batches
            for table, batches in self.tables.items()
        }
        return replace(self, tables=tables, unfinished_tables=(), unfinished_weights=())

    def content(self) -> bytes:
        """Return the content of the record's file."""
        stored = {
            "tables": {table: batches._asdict() for table, batches in self.tables.items()},
            "unfinished": {"tables": self.unfinished_tables, "weights": self.unfinished_weights},
            "set_aside_at": self.set_aside_at,
        }
        return json.dumps(stored).encode()


def spans_of(batches: Sequence[int]) -> tuple[Span, ...]:
    """Return batches, given in ascending order, as spans."""
    spans: list[Span] = []
    for batch in batches:
        if spans and spans[-1][1] == batch - 1:
            spans[-1] = (spans[-1][0], batch)
        else:
            spans.append((batch, batch))
    return tuple(spans)


def milliseconds_now() -> int:
    """Return the time in the unit of `set_aside_at`."""
    return time.time_ns() // 1_000_000

"""Where things are in a results folder.

Rows are committed in numbered batches. A batch has one file for each table in which it has rows, and it exists once its
`trials` file does. A merge replaces a table's files by one, named like `00000042-all.parquet`.
"""

import itertools
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlstm.results.manifest import parse_manifest
from dlstm.support.errors import DlstmError
from dlstm.support.files import read_text, refuse_link, refuse_link_out_of, write_atomically

FORMAT_VERSION = 3
DETAILS = ("epochs", "blocks", "growth", "units", "taps", "test_parts")  # the tables with several rows for each trial
TABLES = (*DETAILS, "trials")  # in the order of a commit

_TABLE_FILE = re.compile(r"[0-9]{8}(-all)?\.parquet")
_WEIGHTS_FILE = re.compile(r"(0|[1-9][0-9]*)\.safetensors")


def batch_name(batch: int, *, merged: bool = False) -> str:
    """Return the name of the file that holds one batch or, if `merged`, all batches up to that one."""
    return f"{batch:08}-all.parquet" if merged else f"{batch:08}.parquet"


def batch_of(file: Path) -> int:
    """Return the last batch that a table's file holds."""
    return int(file.name[:8])


def is_merged(file: Path) -> bool:
    """Return whether a table's file holds all batches up to its own."""
    return file.name.endswith("-all.parquet")


@dataclass(frozen=True)
class Folder:
    """The files of one results folder. It may be someone else's, so no symbolic link is followed out of it."""

    path: Path

    @property
    def manifest_file(self) -> Path:
        """The file that describes the sweep."""
        return self.path / "manifest.json"

    @property
    def sweep_file(self) -> Path:
        """The copy of the sweep file. Read it through `stored_sweep` or `sweep_text`."""
        return self.path / "sweep.yaml"

    @property
    def commits_file(self) -> Path:
        """The file that lists the committed batches."""
        return self.path / "commits.json"

    @property
    def mlflow_store(self) -> Path:
        """MLflow's database."""
        return self.path / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        """The folder of MLflow's pictures and models."""
        return self.path / "artifacts"

    @property
    def staging(self) -> Path:
        """The folder of unfinished files, which keeps them out of the way of `trials/*.parquet`."""
        return self.path / ".staging"

    def weights_file(self, trial: int) -> Path:
        """Return the place of a trial's weights."""
        return self.path / "weights" / f"{trial}.safetensors"

    def trials_with_weights(self) -> list[int]:
        """Return the number of each trial that has a weights file."""
        return [int(file.stem) for file in self._list(self.path / "weights", _WEIGHTS_FILE)]

    def table_folder(self, table: str) -> Path:
        """Return the folder of a table's files. Between the two renames of a merge, that is the staged one."""
        usual = self.path / table
        staged = self.staging / table
        return staged if not usual.exists() and staged.exists() else usual

    def files(self, table: str) -> list[Path]:
        """Return a table's files in the order of their batches, committed or not."""
        return self._list(self.table_folder(table), _TABLE_FILE)

    def last_batch(self) -> int:
        """Return the latest batch that is committed, or -1."""
        files = self.files("trials")
        return batch_of(files[-1]) if files else -1

    def has_results(self) -> bool:
        """Return whether a sweep has written tables here, whatever has become of the manifest."""
        return any(self.files(table) for table in TABLES)

    def manifest(self) -> dict[str, Any]:
        """Return the manifest, after checking that it has every key with a value of the right type."""
        refuse_link_out_of(self.path, self.manifest_file)
        if not self.manifest_file.is_file():
            if self.has_results():
                raise DlstmError(f"{self.manifest_file} is missing. {self._manifest_remedy()}")
            problem = f"{self.path} is not a results folder: it has no {self.manifest_file.name}."
            raise DlstmError(f"{problem} Give the folder that `dlstm sweep --out` wrote.")
        try:
            manifest = parse_manifest(self.manifest_file.read_bytes(), FORMAT_VERSION)
        except ValueError as error:
            raise damaged(self.manifest_file, error, self._manifest_remedy()) from None
        self.refuse_newer_format(manifest["format"])
        return manifest

    def refuse_newer_format(self, version: int) -> None:
        """Refuse a folder that a later dlstm wrote."""
        if version > FORMAT_VERSION:
            problem = f"has results format {version}, and this dlstm reads up to {FORMAT_VERSION}."
            raise DlstmError(f"{self.path} {problem} Upgrade dlstm.")

    def stored_sweep(self) -> Path:
        """Return the path of the folder's copy of its sweep file, after checking that it can safely be read."""
        refuse_link_out_of(self.path, self.sweep_file)
        if not self.sweep_file.is_file():
            remedy = "Put the sweep's file there under that name, or run the sweep again, which writes it."
            raise DlstmError(f"{self.sweep_file} is missing. {remedy}")
        return self.sweep_file

    def sweep_text(self) -> str:
        """Return the text of the folder's copy of its sweep file."""
        return read_text(self.stored_sweep())

    def publish(self, target: Path, content: bytes) -> None:
        """Write one of the folder's files, whole or not at all."""
        target.parent.mkdir(exist_ok=True)
        write_atomically(target, content, self.staging)

    def new_set_aside(self) -> Path:
        """Make and return a new folder, `set-aside/NUMBER`, for files that are in the way but may matter."""
        parent = self.path / "set-aside"
        refuse_link(parent)
        candidates = (parent / str(number) for number in itertools.count(1))
        unused = next(each for each in candidates if not os.path.lexists(each))
        unused.mkdir(parents=True)
        return unused

    def move_into(self, set_aside: Path, files: Iterable[Path]) -> None:
        """Move some of the folder's files into `set_aside`, where they keep their relative paths."""
        for file in files:
            target = set_aside / file.relative_to(self.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.rename(target)

    def command(self, name: str) -> str:
        """Return a dlstm command on this folder, quoted for a message."""
        return f"`dlstm {name} {shlex.quote(str(self.path))}`"

    def repair_remedy(self) -> str:
        """Return the advice for a table's file that is lost or damaged."""
        return (
            f"Restore from a copy. If you have none, {self.command('repair')} sets aside the trials that have lost "
            "rows, and the sweep then trains them again. With --keep-trials, those that have lost only details stay."
        )

    def _manifest_remedy(self) -> str:
        return f"Restore it from a copy. If you have none, {self.command('repair')} rebuilds what it can."

    def _list(self, directory: Path, pattern: re.Pattern[str]) -> list[Path]:
        refuse_link_out_of(self.path, directory)
        try:
            with os.scandir(directory) as listing:
                entries = [entry for entry in listing if pattern.fullmatch(entry.name)]
        except (FileNotFoundError, NotADirectoryError):
            return []
        for entry in entries:
            if entry.is_symlink():
                refuse_link_out_of(self.path, directory / entry.name)
        return [directory / name for name in sorted(entry.name for entry in entries)]


def damaged(file: Path, cause: object, remedy: str) -> DlstmError:
    """Return the error for a file that cannot be read."""
    first_line = str(cause).partition("\n")[0]
    return DlstmError(f"{file} is damaged ({first_line}). {remedy}")

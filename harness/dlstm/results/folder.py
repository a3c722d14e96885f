"""Where things are in a results folder.

Rows are committed in numbered batches, one file a table, with `trials` last: a batch exists once its `trials`
file does. No file is ever rewritten.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlstm.support.errors import DlstmError
from dlstm.support.files import read_text, refuse_link_out_of, write_atomically

FORMAT_VERSION = 3
DETAILS = ("epochs", "blocks", "growth", "units", "test_parts")  # several rows for each trial
TABLES = (*DETAILS, "trials")  # in the order of a commit


def batch_of(file: Path) -> int:
    """The last batch in a file: `00000042.parquet` holds that one, and `00000042-all.parquet` all up to it."""
    return int(file.stem.partition("-")[0])


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def manifest_file(self) -> Path:
        return self.path / "manifest.json"

    @property
    def mlflow_store(self) -> Path:
        return self.path / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.path / "artifacts"

    @property
    def staging(self) -> Path:
        """Unfinished files stay here, out of the way of `trials/*.parquet`."""
        return self.path / ".staging"

    def weights_file(self, trial: int) -> Path:
        return self.path / "weights" / f"{trial}.safetensors"

    def table_folder(self, table: str) -> Path:
        """A merge swaps folders with two renames. Between them, the table is the staged one."""
        usual = self.path / table
        return self.staging / table if not usual.exists() and (self.staging / table).exists() else usual

    def files(self, table: str) -> list[Path]:
        found = self.table_folder(table).glob("*.parquet")
        return sorted((file for file in found if file.stem.removesuffix("-all").isdecimal()), key=batch_of)

    def last_batch(self) -> int:
        """The latest that is committed, or -1."""
        return max(map(batch_of, self.files("trials")), default=-1)

    def committed(self) -> dict[str, list[Path]]:
        """Each table's files as of one commit."""
        last = self.last_batch()
        return {table: [file for file in self.files(table) if batch_of(file) <= last] for table in TABLES}

    def manifest(self) -> dict[str, Any]:
        if not self.manifest_file.is_file():
            raise DlstmError(f"{self.path} is not a results folder. Give the folder that `dlstm sweep --out` wrote.")
        try:
            manifest = json.loads(self.manifest_file.read_bytes())
            newer = manifest["format"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(self.manifest_file, error) from None
        if newer:
            problem = f"has results format {manifest['format']}, and this dlstm reads up to {FORMAT_VERSION}."
            raise DlstmError(f"{self.path} {problem} Upgrade dlstm.")
        return manifest

    def stored_sweep(self) -> Path:
        """Return the path of the folder's copy of its sweep file, after checking that it can safely be read."""
        file = self.path / "sweep.yaml"
        refuse_link_out_of(self.path, file)
        if not file.is_file():
            remedy = "Put the sweep's file there under that name, or run the sweep again, which writes it."
            raise DlstmError(f"{file} is missing. {remedy}")
        return file

    def sweep_text(self) -> str:
        """Return the text of the folder's copy of its sweep file."""
        return read_text(self.stored_sweep())

    def publish(self, target: Path, content: bytes) -> None:
        target.parent.mkdir(exist_ok=True)
        write_atomically(target, content, self.staging)


def damaged(file: Path, cause: object) -> DlstmError:
    return DlstmError(f"{file} is damaged ({str(cause).splitlines()[0]}). Restore it from a copy.")

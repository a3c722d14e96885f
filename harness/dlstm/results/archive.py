"""A results folder as one zip file, also while its sweep runs."""

import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from dlstm.results.folder import TABLES, Folder

_LEFT_OUT = (".", "checkpoints", "artifacts", "mlflow.db")  # a running sweep's own, or rebuilt from the tables


def pack(folder: Folder, archive: Path) -> None:
    """What had been committed when this began. A trial's other files are written before its row."""
    folder.manifest()
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed:
        for table, files in folder.committed().items():
            for file in files:
                packed.write(file, f"{table}/{file.name}")
        for file in folder.path.rglob("*"):
            parts = (name := file.relative_to(folder.path)).parts
            if parts[0] not in TABLES and not any(part.startswith(_LEFT_OUT) for part in parts) and file.is_file():
                packed.write(file, name)


def unpack(archive: Path, out: Path) -> None:
    """`out` appears whole or not at all. It must be new or empty."""
    with TemporaryDirectory(dir=out.parent, prefix=".") as scratch, zipfile.ZipFile(archive) as packed:
        packed.extractall(whole := Path(scratch, "whole"))
        whole.replace(out)

"""A results folder as one zip file, also while its sweep runs."""

import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dlstm.results.commits import CommitRecord
from dlstm.results.folder import TABLES, Folder
from dlstm.results.reader import Results, reading
from dlstm.support.files import leads_out_of

_LEFT_OUT = (".", "checkpoints", "artifacts", "mlflow.db")  # a running sweep's own, or rebuilt from the tables


def pack(folder: Folder, archive: Path) -> None:
    """Write what had been committed when this began, and the folder's other files. No link is followed out of it."""
    results = Results(folder.path)

    def write() -> None:
        with zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed:
            _pack_results(packed, results, Path())

    reading([results], write)


def unpack(archive: Path, out: Path) -> None:
    """Extract an archive into `out`, which appears whole or not at all. It must be new or empty."""
    with TemporaryDirectory(dir=out.parent, prefix=".") as scratch, zipfile.ZipFile(archive) as packed:
        extracted = Path(scratch, "extracted")
        packed.extractall(extracted)
        extracted.replace(out)


def _pack_results(packed: zipfile.ZipFile, results: Results, name: Path) -> None:
    """Add a results folder under `name`. A trial's weights are written before its row, so the tables come first."""
    folder = results.folder
    snapshot = results.snapshot()
    for table, files in snapshot.files.items():
        for file in files:
            packed.write(file, name / table / file.name)
    if snapshot.record:  # the stored one may have moved on by now
        record = CommitRecord.of_files(snapshot.files, snapshot.record.set_aside_at)
        packed.writestr(str(name / folder.commits_file.name), record.content())
    folder.trials_with_weights()  # it refuses linked weights, which would otherwise be left out without a word
    for path in folder.path.iterdir():
        if path.name not in TABLES and path != folder.commits_file:
            _pack_other(packed, folder, path, name / path.name)


def _pack_other(packed: zipfile.ZipFile, folder: Folder, path: Path, name: Path) -> None:
    if path.name.startswith(_LEFT_OUT):
        return
    if path.is_symlink() and (path.is_dir() or leads_out_of(folder.path, path)):
        return
    if path.is_file():
        with suppress(FileNotFoundError):  # a resumed sweep has removed weights that had no row
            packed.write(path, name)
    elif path.parent == folder.path and (path / "trials").is_dir() and Folder(path).manifest_file.is_file():
        _pack_results(packed, Results(path), name)  # a block study, which may be running too
    elif path.is_dir():
        for inner in path.iterdir():
            _pack_other(packed, folder, inner, name / inner.name)

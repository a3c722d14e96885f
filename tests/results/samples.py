"""Small results folders for the tests, and ways to disturb them."""

import itertools
import json
import os
import shutil
from contextlib import contextmanager

import polars as pl
import pytest

from dlstm import Results
from dlstm.results.folder import FORMAT_VERSION, TABLES
from dlstm.results.schema import schemas
from dlstm.results.writer import Writer
from helpers import FOLDERS

MEASURED = {"status": "complete", "origin": "listed", "family": "unconstrained", "epochs": 2}


def write(path, trials, merge=True, columns=({"task_future": 1},)):
    """Commit each of these trials that the folder lacks, as a batch of its own. A trial is a number or a row."""
    with Writer(path, schemas(columns)) as writer:
        writer.begin({"format": FORMAT_VERSION}, "")
        done = set(Results(path).trials["trial"])
        for row in ({"trial": each, **MEASURED} if isinstance(each, int) else each for each in trials):
            if row["trial"] not in done:
                details = {table: [{"trial": row["trial"]}] for table in TABLES[:-1]}
                details["epochs"] = [{"trial": row["trial"], "epoch": n} for n in (1, 2)]
                writer.add(row, details, b"w")
                writer.commit()
        if merge:
            writer.merge()
    return Results(path)


def resume(path):
    """What a sweep does to a folder before and after its trials. Returns what the user is told."""
    results = Results(path)
    with Writer(path, schemas([{"task_new": 1}])) as writer:
        notices = writer.begin(results.manifest | {"format": FORMAT_VERSION}, "")
        writer.merge()
    return notices


def unmerged_copy(version, path):
    """The folder of an old format as its sweep left it before the merge, with trial N in batch N."""
    shutil.copytree(FOLDERS / f"format-{version}", path)
    assert json.loads((path / "manifest.json").read_text())["format"] < 3
    for file in list(path.glob("*/*.parquet")):
        rows = pl.read_parquet(file)
        file.unlink()
        rows.clear().write_parquet(file.with_name("00000000.parquet"))
        for (trial,), batch in rows.group_by("trial"):
            batch.write_parquet(file.with_name(f"{trial:08}.parquet"))
    return path


def contents(path):
    """Every file below a folder with its bytes, but for dlstm's lock."""
    files = (file for file in path.rglob("*") if file.is_file() and file.name != ".lock")
    return {str(file.relative_to(path)): file.read_bytes() for file in files}


@contextmanager
def after_each_rename(action):
    """Call `action` after each rename. Those are the moments at which a folder changes."""

    def wrapped(real):
        def rename(source, target):
            real(source, target)
            action()

        return rename

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "rename", wrapped(os.rename))
        patch.setattr(os, "replace", wrapped(os.replace))
        yield


def states_at_each_rename(path, work):
    """Copies of the folder as a kill would have left it after each rename of `work`."""
    copies, numbers = [], itertools.count()
    with after_each_rename(lambda: copies.append(shutil.copytree(path, f"{path}-{next(numbers)}"))):
        work()
    return [type(path)(copy) for copy in copies]

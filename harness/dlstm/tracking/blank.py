"""An empty MLflow store. Its migrations take seconds, so their result is kept in the user's cache."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import pooch

from dlstm.results.folder import Folder
from dlstm.support.files import write_atomically
from dlstm.tracking.store import local_uri


def create_store(folder: Folder) -> None:
    if folder.mlflow_store.exists():
        return
    kept = Path(pooch.os_cache("dlstm"), f"mlflow-{mlflow.__version__}.db")
    # Whole or not at all: MLflow can never open a store whose creation was cut short.
    with TemporaryDirectory(dir=folder.path, prefix=".") as scratch:
        draft = Folder(Path(scratch))
        if os.access(kept, os.R_OK):
            shutil.copyfile(kept, draft.mlflow_store)
        else:
            mlflow.MlflowClient(local_uri(draft)).search_experiments()
            _set_default_artifacts(draft.mlflow_store, "")  # it names this working folder
            with suppress(OSError):  # a read-only home only costs time
                _keep(draft.mlflow_store, kept)
        _set_default_artifacts(draft.mlflow_store, folder.artifacts.resolve().as_uri())
        draft.mlflow_store.replace(folder.mlflow_store)


def _set_default_artifacts(file: Path, location: str) -> None:
    with closing(sqlite3.connect(file)) as store, store:
        store.execute("PRAGMA secure_delete = ON")
        store.execute("UPDATE experiments SET artifact_location = ?", [location])


def _keep(store: Path, kept: Path) -> None:
    kept.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(kept, store.read_bytes())

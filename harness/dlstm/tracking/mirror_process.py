"""Starts and ends the mirror's process, which keeps MLflow's delays and failures away from a sweep."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Self

from dlstm.results.folder import Folder
from dlstm.support.errors import DlstmError
from dlstm.tracking.store import ENVIRONMENT, check_uri, redacted, rename_remedy

_LONGEST_CAUSE = 500  # characters


class MirrorProcess:
    """A process that mirrors a results folder as it grows: into the folder's own store, unless `uri` names another.

    If another process is mirroring into that store, this one waits for it. Without `wait`, it does nothing then.
    """

    def __init__(self, folder: Path, uri: str | None, *, wait: bool = True) -> None:
        self._folder = Folder(folder)
        self._uri = uri
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "dlstm.tracking"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=ENVIRONMENT | os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"},
        )
        # Through a pipe, because other users can read a command line and the address may hold a password.
        print(json.dumps({"folder": str(folder), "uri": uri, "wait": wait}), file=self._process.stdin, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def wind_up(self) -> None:
        """Tell the process that no more trials will come."""
        assert self._process.stdin
        self._process.stdin.close()

    def finish(self) -> str | None:
        """Wait until every committed trial is a run. Returns the experiment's id, or None if it did nothing."""
        self.wind_up()
        assert self._process.stdout
        lines = self._process.stdout.readlines()
        status = self._process.wait()
        if status or not lines:
            raise self._failure(f"its process ended with status {status}")
        answer = json.loads(lines[-1])
        if "refusal" in answer:
            raise DlstmError(f"MLflow is not up to date: {answer['refusal']}")
        if "error" in answer:
            raise self._failure(answer["error"])
        return answer["experiment"]

    def _failure(self, cause: str) -> DlstmError:
        """Return the error for a failure that has no advice of its own."""
        command = self._folder.command("sync")
        if self._uri is None:
            remedy = f"Remove that cause, and run {command}. If the store is at fault: {rename_remedy(self._folder)}"
        else:
            remedy = (
                f"Run {command} with a --tracking-uri whose store is reachable and works with this MLflow, "
                "or without one for the folder's own store."
            )
        problem = f"MLflow is not up to date: {redacted(cause)[:_LONGEST_CAUSE]}"
        return DlstmError(f"{problem}\nThe Parquet tables are unharmed. {remedy}")


def sync(folder: Path, uri: str | None = None) -> str | None:
    """Fill an MLflow store from a results folder. Returns the experiment's id, or None if a sweep is filling it."""
    if uri is not None:
        check_uri(uri)
    with MirrorProcess(folder, uri, wait=False) as mirror:
        return mirror.finish()

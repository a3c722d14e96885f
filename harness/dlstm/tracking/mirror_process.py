"""Starts and ends the mirror's process, which keeps MLflow's delays and failures away from a sweep."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Self

from dlstm.support.errors import DlstmError
from dlstm.tracking.store import ENVIRONMENT, check_uri, redacted


class MirrorProcess:
    """Mirrors a results folder into MLflow as it grows: into the folder's own store, unless `uri` names another."""

    def __init__(self, folder: Path, uri: str | None, *, wait: bool = True) -> None:
        """Without `wait`, it does nothing if another process is already mirroring into that store."""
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
        """Say that no more trials will come."""
        assert self._process.stdin
        self._process.stdin.close()

    def finish(self) -> str | None:
        """Wait until every committed trial is a run. Returns the experiment's id."""
        self.wind_up()
        lines = list(self._process.stdout or ())
        self._process.wait()
        answer = {"error": f"its process ended with status {self._process.returncode}"}
        if lines and not self._process.returncode:
            answer = json.loads(lines[-1])
        if "error" in answer:
            remedy = "The Parquet tables are unharmed, and `dlstm sync` fills MLflow from them."
            raise DlstmError(f"MLflow is not up to date: {redacted(answer['error'])[:500]}\n{remedy}")
        return answer["experiment"]


def sync(folder: Path, uri: str | None = None) -> str | None:
    """Fill an MLflow store from a results folder. Returns the experiment's id, or None if a sweep is filling it."""
    if uri is not None:
        check_uri(uri)
    with MirrorProcess(folder, uri, wait=False) as mirror:
        return mirror.finish()

"""The mirror's process. It reads a request from standard input, and follows the folder until that input closes."""

import hashlib
import json
import os
import select
import sys
from contextlib import suppress

import filelock

from dlstm.results.reader import Results
from dlstm.tracking.artifacts import add_artifacts
from dlstm.tracking.mirror import Mirror
from dlstm.tracking.store import redacted

_POLL_SECONDS = 1.0


def follow(results: Results, uri: str | None) -> str:
    """Returns the experiment's id."""
    mirror, wait, parent = None, 0.0, os.getppid()

    def caught_up(known: Mirror | None) -> Mirror:
        current = known or Mirror(results, uri)
        current.catch_up()
        return current

    while not select.select([sys.stdin], [], [], wait)[0]:
        # After a failure the store is read again, because a request that timed out may have taken effect.
        known, mirror = mirror, None
        with suppress(Exception):  # the last attempt, below, reports whatever is still wrong
            mirror = caught_up(known)
        wait = _POLL_SECONDS if mirror else 10 * _POLL_SECONDS
    if os.getppid() != parent:  # it was killed, and the next run catches up
        sys.exit()
    add_artifacts(mirror := caught_up(mirror))
    return mirror.experiment


def main() -> None:
    request = json.loads(sys.stdin.readline())
    store = hashlib.sha256(redacted(request["uri"] or "").encode()).hexdigest()[:8]
    answer: dict[str, str | None]
    try:
        results = Results(request["folder"])
        # Two mirrors on one store would each log every run.
        with filelock.FileLock(results.path / f".mirror-{store}.lock", blocking=request["wait"]):
            answer = {"experiment": follow(results, request["uri"])}
    except filelock.Timeout:
        answer = {"experiment": None}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(answer))

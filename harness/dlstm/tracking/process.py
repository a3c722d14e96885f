"""The mirror's process. It reads a request from standard input, and follows the folder until that input closes.

It then prints its answer as JSON: the `experiment`, or a `refusal` that says what to do, or any other `error`.
"""

import hashlib
import json
import os
import select
import sys
import tempfile
from pathlib import Path

import filelock

from dlstm.results.reader import Results
from dlstm.support.errors import DlstmError
from dlstm.support.files import refuse_link
from dlstm.tracking.artifacts import add_artifacts
from dlstm.tracking.mirror import Mirror
from dlstm.tracking.store import redacted

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 10.0


def main() -> None:
    """Serve the request on standard input."""
    request = json.loads(sys.stdin.readline())
    answer: dict[str, str | None]
    try:
        results = Results(request["folder"])
        # Two mirrors on one store would each log every run.
        with filelock.FileLock(_lock_file(results, request["uri"]), blocking=request["wait"]):
            answer = {"experiment": _follow(results, request["uri"])}
    except filelock.Timeout:
        answer = {"experiment": None}
    except DlstmError as error:
        answer = {"refusal": str(error)}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(answer))


def _follow(results: Results, uri: str | None) -> str:
    """Mirror each new commit until standard input closes, and then add the artifacts. Returns the experiment's id."""
    parent = os.getppid()
    mirror = None
    pause = 0.0
    while not _input_closes_within(pause):
        try:
            mirror = mirror or Mirror(results, uri)
            mirror.catch_up()
            pause = _POLL_SECONDS
        except Exception:  # the last attempt, below, reports whatever is still wrong
            mirror = None  # the store is then read again, because a request that timed out may have taken effect
            pause = _RETRY_SECONDS
    if os.getppid() != parent:  # the sweep was killed, and its next run catches up
        sys.exit()
    mirror = mirror or Mirror(results, uri)
    mirror.catch_up()
    add_artifacts(mirror)
    return mirror.experiment


def _input_closes_within(seconds: float) -> bool:
    readable, _, _ = select.select([sys.stdin], [], [], seconds)
    return bool(readable)


def _lock_file(results: Results, uri: str | None) -> Path:
    store = _digest(redacted(uri or ""))
    if not os.access(results.path, os.W_OK):
        return Path(tempfile.gettempdir(), f"dlstm-{os.getuid()}-mirror-{store}-{_digest(results.manifest['id'])}.lock")
    file = results.path / f".mirror-{store}.lock"
    refuse_link(file)
    return file


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]

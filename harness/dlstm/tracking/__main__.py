"""The mirror's process. It reads a request from standard input, and follows the folder until that input closes."""

import json
import select
import sys
from contextlib import suppress

import filelock

from dlstm.results.reader import Results
from dlstm.tracking.mirror import Mirror
from dlstm.tracking.store import local_uri

_POLL_SECONDS = 1.0


def main() -> None:
    request = json.loads(sys.stdin.readline())
    results, mirror = Results(request["folder"]), None
    artifacts = None if request["uri"] else (results.path / "artifacts").resolve().as_uri()

    def catch_up() -> Mirror:
        nonlocal mirror
        # After a failure the store must be read again: a request that timed out may have taken effect.
        current, mirror = mirror or Mirror(results, request["uri"] or local_uri(results.folder), artifacts), None
        current.catch_up()
        mirror = current
        return current

    try:
        with filelock.FileLock(results.path / ".mirror.lock"):  # two mirrors would each log every run
            wait = 0.0
            while not select.select([sys.stdin], [], [], wait)[0]:
                with suppress(Exception):  # the last attempt, below, reports whatever is still wrong
                    catch_up()
                wait = _POLL_SECONDS if mirror else 10 * _POLL_SECONDS
            answer = {"experiment": catch_up().experiment}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(answer))


if __name__ == "__main__":
    main()

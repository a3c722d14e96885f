"""The job behind `dlstm fetch`. Ray's job server hands out files from a node's log folder only, so it packs there."""

import signal
import sys
import time
from pathlib import Path

import ray

from dlstm.cluster.connection import connected
from dlstm.cluster.resources import Resources
from dlstm.results.archive import pack
from dlstm.results.folder import Folder
from dlstm.support.errors import DlstmError

READY = "Packed on node "
_KEEP_SECONDS = 3600  # in case no one comes for it; a download that has begun outlasts this


def main(folder: str, name: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with connected(Resources()):
        context = ray.get_runtime_context()
        archive = Path(context.worker.node.get_logs_dir_path(), name)
        try:
            pack(Folder(Path(folder).expanduser()), archive)
            print(f"{READY}{context.get_node_id()}", flush=True)
            time.sleep(_KEEP_SECONDS)
        except (DlstmError, OSError) as error:
            sys.exit(str(error))
        finally:
            archive.unlink(missing_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

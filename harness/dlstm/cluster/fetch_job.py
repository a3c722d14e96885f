"""The job that `dlstm fetch` runs on the head node.

Ray's job server hands out files from a node's log folder only, so the job packs the results into that folder.
"""

import sys
import time
from pathlib import Path

import ray

from dlstm.cluster.connection import connected
from dlstm.cluster.resources import Resources
from dlstm.results.archive import pack
from dlstm.results.folder import Folder
from dlstm.support.errors import DlstmError
from dlstm.support.signals import stopping_on_signals

READY = "Packed on node "  # the job prints this and its node's id once the archive can be downloaded
_KEEP_SECONDS = 3600  # in case no one comes for the archive; a download that has begun outlasts this


def main(folder: str, archive_name: str) -> None:
    """Pack a results folder, and keep the archive until the job is stopped."""
    with stopping_on_signals(), connected(Resources()):
        context = ray.get_runtime_context()
        archive = Path(context.get_temp_dir(), context.get_session_name(), "logs", archive_name)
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

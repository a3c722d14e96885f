"""`dlstm ui`"""

import signal
import sys
from argparse import ArgumentParser, Namespace

from dlstm.cli.arguments import add_folder
from dlstm.results.reader import Results
from dlstm.tracking.mirror_process import MirrorProcess, sync
from dlstm.tracking.server import free_port, page_address, serving


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_folder(command)
    command.add_argument("--port", type=int, help="default: 5000, or any free port if that is taken")


def run(arguments: Namespace) -> None:
    """Bring the folder's store up to date, and serve it until the user stops the command."""
    from dlstm.tracking.own_store import prepare_store  # not for `--help`

    results = Results(arguments.folder)
    port = free_port(arguments.port)
    # Each must end the server too. That goes for Ctrl-C as well: polars' own handler leaves a wait uninterrupted.
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)
    print("Starting MLflow. Stop it with Ctrl-C.", file=sys.stderr)
    if not results.folder.mlflow_store.exists():  # the mirror creates it, under the lock that a sweep would hold
        sync(results.path)
    prepare_store(results.folder)  # before the server opens a store that it would fail on, or migrate
    with MirrorProcess(results.path, None, wait=False) as mirror, serving(results.folder, port) as server:
        print(page_address(port, mirror.finish()), flush=True)
        server.wait()

"""`dlstm ui`"""

import signal
import sys
from argparse import ArgumentParser, Namespace

from dlstm.cli.arguments import add_folder
from dlstm.results.reader import Results
from dlstm.tracking.mirror_process import MirrorProcess, sync
from dlstm.tracking.server import HOST, free_port, serving
from dlstm.tracking.store import VIEW


def add_arguments(command: ArgumentParser) -> None:
    add_folder(command)
    command.add_argument("--port", type=int, help="default: 5000, or any free port if that is taken")


def run(arguments: Namespace) -> None:
    results, port = Results(arguments.folder), free_port(arguments.port)
    # Each must end the server too. That goes for Ctrl-C as well: polars' own handler leaves a wait uninterrupted.
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)
    print("Starting MLflow. Stop it with Ctrl-C.", file=sys.stderr)
    if not results.folder.mlflow_store.exists():  # the server would race the mirror to create it
        sync(results.path)
    with MirrorProcess(results.path, None, wait=False) as mirror, serving(results.folder, port) as server:
        experiment = mirror.finish()
        page = f"experiments/{experiment}/runs?viewStateShareKey={VIEW}&" if experiment else "experiments?"
        print(f"http://{HOST}:{port}/#/{page}workflowType=machine_learning", flush=True)
        server.wait()

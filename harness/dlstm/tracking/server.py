"""MLflow's own interface, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException

from dlstm.results.folder import Folder
from dlstm.spec.fields import whole
from dlstm.support.errors import DlstmError, SpecError
from dlstm.tracking.store import ENVIRONMENT, VIEW, artifacts_uri, local_uri

HOST = "127.0.0.1"
_USUAL_PORT = 5000
_ANY_PORT = 0


def free_port(wanted: int | None) -> int:
    """Return the port that was asked for. If none was, return MLflow's usual port, or any free one."""
    candidates = [_USUAL_PORT, _ANY_PORT] if wanted is None else [whole(1, 65535)("port", wanted)]
    for port in candidates:
        try:
            with socket.create_server((HOST, port)) as probe:
                return probe.getsockname()[1]
        except OSError:
            continue
    raise SpecError("port", wanted, "is in use or not allowed. Choose another, or leave it out.")


@contextmanager
def serving(folder: Folder, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Run MLflow's server on the folder's store, and yield its process once it answers."""
    options = {
        "--backend-store-uri": local_uri(folder),
        "--artifacts-destination": artifacts_uri(folder),
        "--host": HOST,
        "--port": str(port),
        "--workers": "1",
        "--uvicorn-opts": "--log-level warning",
    }
    command = [sys.executable, "-P", "-m", "mlflow", "server"]
    for option, value in options.items():
        command += [option, value]
    environment = os.environ | ENVIRONMENT | {"PYTHONWARNINGS": "ignore"}
    with subprocess.Popen(command, env=environment, stdout=sys.__stderr__, process_group=0) as server:
        try:
            while not _answers(port):
                if server.poll() is not None:
                    raise DlstmError("MLflow's server did not start. Its own message is above.")
                time.sleep(0.2)
            yield server
        finally:
            with suppress(ProcessLookupError):  # the whole group: MLflow's command starts the server as a child
                os.killpg(server.pid, signal.SIGTERM)


def page_address(port: int, experiment: str | None) -> str:
    """Return the address of an experiment's table of runs or, without one, of the list of experiments."""
    page = f"experiments/{experiment}/runs?viewStateShareKey={VIEW}&" if experiment else "experiments?"
    return f"http://{HOST}:{port}/#/{page}workflowType=machine_learning"


def _answers(port: int) -> bool:
    try:
        with closing(HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False

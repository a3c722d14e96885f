"""Starting Ray on this machine with nothing exposed, or joining a cluster."""

import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import DEFAULT, patch
from urllib.parse import urlsplit

from dlstm.spec.errors import DlstmError, SpecError

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
_CONNECT_SECONDS = 5
_TOKEN = secrets.token_hex(32)  # one for the process, because Ray keeps the first that it reads


@contextmanager
def connected(address: str | None, cpus: int, gpus: int) -> Iterator[None]:
    """Ray, ready for actors. A Ray that the caller has already started is used as it is, and left running."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _QUIET))
        import ray

        if not ray.is_initialized():
            if threading.current_thread() is threading.main_thread():  # ray.init replaces this handler
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            stack.callback(ray.shutdown)
            if address is None:
                _start_embedded(stack, cpus, gpus)
            else:
                _join(address)
        yield


def _start_embedded(stack: ExitStack, cpus: int, gpus: int) -> None:
    """Left alone, Ray listens on every interface and asks cloud metadata addresses, whatever its public settings."""
    import ray
    from ray._private import node, ray_constants

    private = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # loopback only
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_worker_niceness": "0",  # at its usual 15, any other busy process starves the training
    }
    stack.enter_context(patch.dict(os.environ, private))
    stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # read when Ray was imported
    # The first is the process that asks. The other two serve autoscaling and remote logs, and only slow the start.
    with patch.multiple(node.Node, start_api_server=DEFAULT, start_monitor=DEFAULT, start_log_monitor=DEFAULT):
        ray.init(
            "local",
            num_cpus=cpus,
            num_gpus=gpus,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )


def _join(address: str) -> None:
    import ray

    if address != "auto":
        _refuse_unreachable(address)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise DlstmError(f"Could not join the Ray cluster at {address}: {error}") from None


def _refuse_unreachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.port is None:
            raise ValueError("no port")
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        remedy = "Give the head node's host:port, or leave it out to run on this machine."
        raise SpecError("address", address, f"cannot be reached ({error}). {remedy}") from None

"""Getting hold of Ray: a private one on this machine, or a cluster."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from dlstm.cluster.resources import Resources
from dlstm.support.errors import DlstmError, SpecError

QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
_CONNECT_SECONDS = 4
_HTTP2_GREETING, _HTTP2_SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"


@contextmanager
def connected(resources: Resources, threads: int = 1) -> Iterator[None]:
    """Ray, ready for actors. A Ray that the caller has already started is used as it is, and left running."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, QUIET))
        import ray

        if not ray.is_initialized():
            # Ray would record the command line, which may hold MLflow's password.
            with patch("ray._private.utils.get_entrypoint_name", lambda: "dlstm"), _keeping_sigterm():
                if resources.cluster is None:
                    from dlstm.cluster.embedded import start_embedded

                    start_embedded(stack, resources, threads)
                else:
                    stack.callback(ray.shutdown)
                    _join(resources.cluster)
        yield


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray replaces the handler with one that prints a stack trace."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, before)


def _join(address: str) -> None:
    import ray
    from ray._private import services

    if address.startswith(("http://", "https://")):
        raise SpecError("address", address, "is for `dlstm submit`. Give the head node's host:port, usually 6379.")
    find_node = partial(_this_node, services.get_node_to_connect_for_driver, address)
    try:
        _refuse_unreachable(str(services.canonicalize_bootstrap_address(address)) if address == "auto" else address)
        with patch.object(services, "get_node_to_connect_for_driver", find_node):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except DlstmError:
        raise
    except ray.exceptions.AuthenticationError:
        raise wrong_token(address) from None
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise DlstmError(f"Could not join the Ray cluster at {address}: {error}") from None


def wrong_token(address: str) -> DlstmError:
    return DlstmError(
        f"The Ray cluster at {address} does not accept this machine's token, or there is none. Put the cluster's in "
        "RAY_AUTH_TOKEN or ~/.ray/auth_token. If it uses no token, set RAY_AUTH_MODE=disabled."
    )


def _this_node(find: Callable[..., Any], address: str, *arguments: Any, **options: Any) -> Any:
    """Ray itself would look for a minute, and then blame the connection."""
    try:
        return find(*arguments, **options, timeout_seconds=_CONNECT_SECONDS // 2)
    except RuntimeError:
        remedy = "Run this on one of its nodes, or use `dlstm submit`."
        raise SpecError("address", address, f"this machine is not part of that cluster. {remedy}") from None


def _refuse_unreachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    with reaching(address, "Give the head node's host:port, or leave it out to run on this machine.") as connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
            connection.sendall(_HTTP2_GREETING)
            if connection.recv(4)[3:] != _HTTP2_SETTINGS:
                raise ValueError("what answers there is not Ray's head")


@contextmanager
def reaching(address: str, remedy: str) -> Iterator[socket.socket]:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if (port := parts.port or {"http": 80, "https": 443}.get(parts.scheme)) is None:
            raise ValueError("no port")
        with socket.create_connection((parts.hostname, port), _CONNECT_SECONDS) as connection:
            yield connection
    except (OSError, ValueError) as error:
        raise SpecError("address", address, f"cannot be reached ({error}). {remedy}") from None

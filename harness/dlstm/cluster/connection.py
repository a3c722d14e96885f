"""Connecting to Ray: an embedded one on this machine, or a cluster."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from dlstm.cluster.resources import Resources
from dlstm.support.environment import environment_variables
from dlstm.support.errors import DlstmError, SpecError
from dlstm.support.signals import signals_deferred

# Ray reads these when it is imported.
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working folder
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it answers SIGTERM with a C++ stack trace
}
_CONNECT_SECONDS = 4
_DEFAULT_PORTS = {"http": 80, "https": 443}
# Ray's head speaks gRPC, which answers HTTP/2's opening with a frame of the type SETTINGS.
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_HTTP2_SETTINGS_TYPE = b"\x04"


@contextmanager
def connected(resources: Resources, threads: int = 1) -> Iterator[None]:
    """Keep Ray ready for actors in the block. A Ray that the caller has started is used as it is, and left running.

    Args:
        resources: They name the cluster to join, or else limit the embedded Ray.
        threads: The threads of each worker, by which the embedded Ray is sized.
    """
    with environment_variables(RAY_SETTINGS):
        import ray

        from dlstm.cluster.embedded import embedded_ray
        from dlstm.cluster.ray_internals import hidden_command_line

        if ray.is_initialized():
            yield
        elif resources.cluster is None:
            with hidden_command_line(), embedded_ray(resources.local_size(threads)):
                yield
        else:
            with hidden_command_line(), _joined(resources.cluster):
                yield


def wrong_token(address: str) -> DlstmError:
    """The error for a cluster that refuses this machine's token."""
    return DlstmError(
        f"The Ray cluster at {address} does not accept this machine's token, or there is none. Put the cluster's in "
        "RAY_AUTH_TOKEN or ~/.ray/auth_token. If it uses no token, set RAY_AUTH_MODE=disabled."
    )


@contextmanager
def connection_to(address: str, remedy: str) -> Iterator[socket.socket]:
    """A TCP connection to a URL or to host:port. If it fails, also within the block, a SpecError gives `remedy`."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
        if port is None:
            raise ValueError("no port")
        with socket.create_connection((parts.hostname, port), _CONNECT_SECONDS) as connection:
            yield connection
    except (OSError, ValueError) as error:
        raise SpecError("address", address, f"cannot be reached ({error}). {remedy}") from None


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    if address.startswith(("http://", "https://")):
        raise SpecError("address", address, "is for `dlstm submit`. Give the head node's host:port, usually 6379.")
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        _refuse_unreachable(address)
    _refuse_machine_without_ray(address)
    try:
        with signals_deferred():
            _join(address)
        yield
    finally:
        with signals_deferred():
            ray.shutdown()


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ray.exceptions.AuthenticationError:
        raise wrong_token(address) from None
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        remedy = "Run this on one of its nodes, or use `dlstm submit`."
        raise DlstmError(f"Could not join the Ray cluster at {address} ({error}). {remedy}") from None


def _refuse_unreachable(address: str) -> None:
    """Check that Ray's head answers at this address. Ray itself would keep trying for minutes."""
    remedy = "Give the head node's host:port, or leave it out to run on this machine."
    with connection_to(address, remedy) as connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
            connection.sendall(_HTTP2_PREFACE)
            frame_type = connection.recv(4)[3:]
            if frame_type != _HTTP2_SETTINGS_TYPE:
                raise ValueError("what answers there is not Ray's head")


def _refuse_machine_without_ray(address: str) -> None:
    """Check that a raylet runs on this machine. Ray itself would look for a minute, and then blame the connection."""
    import psutil  # not at the top, so that `dlstm sweep --help` does not wait for it

    if not any(process.info["name"] == "raylet" for process in psutil.process_iter(["name"])):
        remedy = "Run this on one of its nodes, or use `dlstm submit`."
        raise SpecError("address", address, f"this machine is not part of that cluster. {remedy}")

"""A Ray that belongs to this process: on loopback, behind a token, in a private folder, and gone with the process."""

import json
import logging
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import psutil
import ray

from dlstm.cluster import ray_internals
from dlstm.cluster.resources import LocalSize
from dlstm.support.environment import environment_variables
from dlstm.support.errors import DlstmError
from dlstm.support.memory import machine_memory
from dlstm.support.signals import signals_deferred

_MOST_PRESTARTED = 8  # workers start before the sweep's needs are known, and each holds a copy of torch
# A socket's path has at most 103 bytes on macOS, and 107 on Linux. Ray adds up to 68 to the folder that it is given.
# It also takes only ASCII there, and writes the path into command lines.
_USABLE_PATH = re.compile(r"[\w./-]{1,35}", re.ASCII)
_SETTINGS = {
    "RAY_worker_niceness": "0",  # at its usual 15, any other busy process starves the training
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}

# The raylet, which runs the workers, and the GCS, which is Ray's database. Empty unless an embedded Ray is running.
_servers: dict[str, psutil.Process] = {}


@contextmanager
def embedded_ray(size: LocalSize) -> Iterator[None]:
    """Run Ray on this machine for the length of the block."""
    with (
        _private_folder() as folder,
        environment_variables(_SETTINGS | {"RAY_TMPDIR": str(folder)}),
        ray_internals.loopback_only(),
        ray_internals.own_token(secrets.token_hex(32)),
    ):
        try:
            with signals_deferred(), _recording_servers():
                _start(size)
            yield
        except ray.exceptions.RayError:
            raise_if_stopped()
            raise
        finally:
            with signals_deferred():
                _stop(folder)


def has_stopped() -> bool:
    """Whether a server of the embedded Ray has ended. A call to Ray may then block for a minute."""
    return bool(_ended_servers())


def raise_if_stopped() -> None:
    """Raise a DlstmError if a server of the embedded Ray has ended. Ray itself would later end this process."""
    ended = _ended_servers()
    if ended:
        raise DlstmError(
            f"Ray has stopped: its {' and '.join(ended)} crashed or was killed, perhaps for lack of memory. "
            "Finished trials are saved: run the same command again to resume."
        )


def _start(size: LocalSize) -> None:
    settings = {"RAY_OVERRIDE_RESOURCES": json.dumps({"memory": machine_memory()})}  # Ray would offer only a part
    if not size.gpus:  # a GPU's worker must not import torch before Ray has told it which GPU is its own
        settings["RAY_preload_python_modules"] = "dlstm.cluster.preload"
    with (
        environment_variables(settings),
        ray_internals.quick_start(min(size.workers, _MOST_PRESTARTED), while_waiting=lambda: import_module("torch")),
    ):
        ray.init(
            "local",
            num_cpus=size.cpus,
            num_gpus=size.gpus,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )


@contextmanager
def _recording_servers() -> Iterator[None]:
    """Note the servers that the block starts, even if it is interrupted."""
    other_children = psutil.Process().children()
    try:
        yield
    finally:
        for child in psutil.Process().children():
            with suppress(psutil.NoSuchProcess):
                if child not in other_children and child.name() in ("raylet", "gcs_server"):
                    _servers[child.name()] = child


def _stop(folder: Path) -> None:
    """Shut Ray down, and end what it leaves behind: a worker that is still starting would linger for a minute."""
    processes = []
    for server in _servers.values():
        with suppress(psutil.NoSuchProcess):
            processes += [server, *server.children(recursive=True)]
    _servers.clear()
    ray.shutdown()
    for process in [*processes, *_starting_workers(folder)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _starting_workers(folder: Path) -> list[psutil.Process]:
    """The workers that name this Ray's socket. One that the raylet started during the shutdown has no parent left."""
    own_socket = f"--raylet-name={folder}/"
    workers = []
    for process in psutil.process_iter(["cmdline"]):
        if any(argument.startswith(own_socket) for argument in process.info["cmdline"] or []):
            workers.append(process)
    return workers


def _ended_servers() -> list[str]:
    return [name for name, process in _servers.items() if not _is_alive(process)]


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def _private_folder() -> Iterator[Path]:
    """A new folder for Ray's sockets and logs that no other user can open. It is kept only if RAY_TMPDIR is set."""
    keep_logs = "RAY_TMPDIR" in os.environ
    folder = _make_short_folder()
    try:
        yield folder
    finally:
        if not keep_logs:
            shutil.rmtree(folder, ignore_errors=True)


def _make_short_folder() -> Path:
    """Make a folder in the first temporary folder that can be written, and whose path Ray can use."""
    for parent in filter(None, [os.environ.get("RAY_TMPDIR"), os.environ.get("TMPDIR"), "/tmp", "/var/tmp"]):
        with suppress(OSError):
            folder = Path(tempfile.mkdtemp(prefix="ray-", dir=parent)).absolute()
            if _USABLE_PATH.fullmatch(str(folder)):
                return folder
            folder.rmdir()
    raise DlstmError(
        "Ray needs a folder with a short path for its sockets, and /tmp cannot be written. "
        "Set RAY_TMPDIR to a folder that you can write, whose path has at most 20 plain letters, digits and slashes."
    )

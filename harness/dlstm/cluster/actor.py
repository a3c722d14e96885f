"""A worker as Ray runs it.

It travels by value and imports dlstm late, so that a node with another dlstm, or none, can still say so.
"""

import hashlib
import socket
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import ray

if TYPE_CHECKING:
    from dlstm.spec.records import TrialSpec, WorkerReport


class Greeting(NamedTuple):
    node: str
    name: str  # of the node, for the user
    device: str
    fault: str | None  # why it cannot work


def installed() -> str:
    """The version, and a digest of the source, which tells apart two builds of one version."""
    if (package := find_spec("dlstm")) is None:
        return "no dlstm"
    sources = b"".join(file.read_bytes() for file in sorted(Path(str(package.origin)).parent.rglob("*.py")))
    return f"dlstm {version('dlstm')} (source {hashlib.sha256(sources).hexdigest()[:8]})"


class Actor:
    def start(
        self, expected: str | None, device: str, at_once: Mapping[str, int], checkpoint_seconds: float
    ) -> tuple[str, str, str, str | None]:
        """Answers with a `Greeting`'s fields, once it is warm."""
        place = ray.get_runtime_context().get_node_id(), f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
        if expected and (found := installed()) != expected:
            return *place, device, f"has {found}, and the driver has {expected}. Install the same on every node."
        try:
            import torch

            from dlstm.training.worker import Worker
            from dlstm.training.worker_thread import WorkerThread

            device = device if torch.cuda.is_available() else "cpu"
            self._thread = WorkerThread(lambda: Worker(device, at_once[device], checkpoint_seconds))
        except Exception as error:
            return *place, device, f"cannot start a worker: {type(error).__name__}: {error}"
        return *place, device, None

    def exchange(self, problems: Mapping[str, Any], start: "list[TrialSpec]", stop: list[int]) -> "WorkerReport":
        return self._thread.exchange({label: ray.get(reference) for label, reference in problems.items()}, start, stop)

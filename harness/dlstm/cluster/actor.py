"""A worker as Ray runs it.

This module is sent to the nodes by value, and imports dlstm late. So a node with another dlstm, or none, can say so.
"""

import hashlib
import socket
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import ray

if TYPE_CHECKING:
    from dlstm.spec.records import Instructions, WorkerReport


class StartReport(NamedTuple):
    """Where an actor has started, and whether it can work there."""

    node_id: str
    node_name: str  # for the user
    device: str  # that it will train on
    fault: str | None  # why it cannot work, as the rest of a sentence that starts with the node's name


def installed_build() -> str:
    """This machine's dlstm: its version, and a digest of its source that tells apart two builds of one version."""
    package = find_spec("dlstm")
    if package is None:
        return "no dlstm"
    files = sorted(Path(str(package.origin)).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return f"dlstm {version('dlstm')} (source {digest[:8]})"


class Actor:
    """The Ray actor that holds one `WorkerThread`. The driver calls `start` once, and from then on `exchange`."""

    def start(
        self, expected_build: str | None, device: str, capacities: Mapping[str, int], checkpoint_seconds: float
    ) -> tuple[str, str, str, str | None]:
        """Start the worker, and return the fields of a `StartReport` once it is ready.

        `capacities` says how many trials run at once on each device. A node whose torch cannot use its GPU trains on
        its CPU. Without an `expected_build`, any installed dlstm will do.
        """
        node_id = ray.get_runtime_context().get_node_id()
        node_name = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
        if expected_build is not None:
            build = installed_build()
            if build != expected_build:
                fault = f"has {build}, and the driver has {expected_build}. Install the same on every node."
                return node_id, node_name, device, fault
        try:
            import torch

            from dlstm.training.worker import Worker
            from dlstm.training.worker_thread import WorkerThread

            if not torch.cuda.is_available():
                device = "cpu"
            self._thread = WorkerThread(lambda: Worker(device, capacities[device], checkpoint_seconds))
        except Exception as error:
            return node_id, node_name, device, f"cannot start a worker: {type(error).__name__}: {error}"
        return node_id, node_name, device, None

    def exchange(self, instructions: "Instructions") -> "WorkerReport":
        """Pass on the driver's instructions, with their variants fetched from Ray, and return the next report."""
        instructions.variants = {label: ray.get(reference) for label, reference in instructions.variants.items()}
        return self._thread.exchange(instructions)

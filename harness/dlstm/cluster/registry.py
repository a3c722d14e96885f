"""A sweep's workers, kept in step with the nodes that Ray has: they start where there is room, and again if lost."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError

from dlstm.cluster import actor, embedded
from dlstm.cluster.resources import Needs, Node, Resources
from dlstm.spec.records import Instructions, TrialSpec
from dlstm.support.errors import DlstmError, SpecError

_SCALE_SECONDS = 2  # between looks at the cluster's nodes
_SILENT_WAIT_SECONDS = 30  # without any worker, before the user is told
_FAILED_STARTS_PER_WORKER = 3


@dataclass(eq=False)
class WorkerHandle:
    """The driver's record of one worker."""

    actor: Any
    device: str  # that it holds in Ray
    capacity: int = 0  # how many trials it runs at once; known once it has started
    variants: set[str] = field(default_factory=set)  # whose data it has, or gets with its next instructions
    trials: dict[int, TrialSpec] = field(default_factory=dict)  # that it runs or has queued, by number
    instructions: Instructions = field(default_factory=Instructions)  # gathered for its next call
    called_at: float | None = None  # when the call that it has not yet answered was sent
    last_trial_seconds: float = math.inf


class WorkerRegistry:
    """Starts and stops the Ray actors of one sweep. `say` prints a line for the user."""

    def __init__(self, resources: Resources, needs: Needs, say: Callable[[str], None]) -> None:
        self.ready: list[WorkerHandle] = []
        self.starting: dict[Any, WorkerHandle] = {}  # by the pending call of `Actor.start`
        self._resources = resources
        self._needs = needs
        self._say = say
        self._nodes = living_nodes()
        resources.refuse_unfit(list(self._nodes.values()), needs)
        self._initial_node_ids = set(self._nodes)
        self._unfit_node_ids: set[str] = set()

        cloudpickle.register_pickle_by_value(actor)
        self._actor_class = ray.remote(actor.Actor)
        self._expected_build = None
        if len(self._nodes) > 1 or resources.cluster is not None:
            self._expected_build = actor.installed_build()
        self._failed_starts = 0
        self._scaled_at = -math.inf
        self._had_worker_at = time.monotonic()
        self._has_announced_wait = False

    def __len__(self) -> int:
        return len(self.ready) + len(self.starting)

    def close(self) -> None:
        """Stop every worker."""
        if embedded.has_stopped():
            return
        for worker in self._all_workers():
            ray.kill(worker.actor)

    def scale(self, trials: int) -> None:
        """Start as many workers as the nodes have room for and `trials` can use. Most calls return at once."""
        if time.monotonic() < self._scaled_at + _SCALE_SECONDS:
            return
        self._scaled_at = time.monotonic()
        self._refresh_nodes()
        fit_nodes = {node_id: node for node_id, node in self._nodes.items() if node_id not in self._unfit_node_ids}
        wanted = Counter(self._resources.worker_counts(list(fit_nodes.values()), self._needs, trials))
        missing = wanted - Counter(worker.device for worker in self._all_workers())
        most_workers = trials if self._resources.workers is None else self._resources.workers
        most_new = max(most_workers - len(self.ready), 0)
        for device in list(missing.elements())[:most_new]:
            self._start(device, fit_nodes)
        self._announce_wait(has_room=wanted.total() > 0)

    def register(self, call: Any) -> str | None:
        """Take in a worker whose call of `Actor.start` has ended. Returns any notice for the user."""
        worker = self.starting.pop(call)
        try:
            report = actor.StartReport(*ray.get(call))
        except RayError as error:  # its node may have left, which is no reason to stop
            self._count_failed_start(error)
            return None

        unusable_gpu = f"The node {report.node_name} has a GPU that its torch cannot use."
        if report.fault is not None:
            problem = f"The node {report.node_name} {report.fault}"
            return self._reject(worker, report.node_id, problem, DlstmError(problem))
        if self._resources.device not in (None, report.device):
            refusal = SpecError("device", "cuda", f"{unusable_gpu} Install a CUDA build.")
            return self._reject(worker, report.node_id, unusable_gpu, refusal)

        worker.capacity = self._resources.trials_at_once(report.device)
        self.ready.append(worker)
        self._failed_starts = 0
        if report.device != worker.device:
            return f"{unusable_gpu} It trains on a CPU."
        return None

    def remove(self, worker: WorkerHandle) -> None:
        """Stop a lost worker. The next call of `scale` replaces it."""
        ray.kill(worker.actor)
        self.ready.remove(worker)
        self._scaled_at = -math.inf

    def _all_workers(self) -> list[WorkerHandle]:
        return [*self.ready, *self.starting.values()]

    def _refresh_nodes(self) -> None:
        previous = self._nodes
        self._nodes = living_nodes()
        joined = len(self._nodes.keys() - previous.keys())
        left = len(previous.keys() - self._nodes.keys())
        if joined or left:
            self._say(f"The cluster has {len(self._nodes)} nodes now: {joined} joined, and {left} left.")

    def _start(self, device: str, fit_nodes: Mapping[str, Node]) -> None:
        resources = self._resources
        suitable = {node_id for node_id, node in fit_nodes.items() if resources.device_of(node) == device}
        excluded = [node_id for node_id in self._nodes if node_id not in suitable]
        options = {
            # A GPU's worker claims no core, so that a worker meant for a CPU node can never keep it out.
            "num_cpus": self._needs.threads if device == "cpu" else 0,
            "num_gpus": 1 if device == "cuda" else 0,
            "memory": self._needs.memory if resources.workers is None else None,
            "label_selector": {"ray.io/node-id": f"!in({','.join(excluded)})"} if excluded else None,
        }
        worker = WorkerHandle(self._actor_class.options(**options).remote(), device)
        capacities = {"cpu": resources.trials_at_once("cpu"), "cuda": resources.trials_at_once("cuda")}
        call = worker.actor.start.remote(self._expected_build, device, capacities, resources.checkpoint_seconds)
        self.starting[call] = worker

    def _count_failed_start(self, error: RayError) -> None:
        embedded.raise_if_stopped()
        self._failed_starts += 1
        if not self.ready and self._failed_starts >= _FAILED_STARTS_PER_WORKER * (len(self) + 1):
            raise DlstmError(f"No worker could start: {error}") from None

    def _reject(self, worker: WorkerHandle, node_id: str, problem: str, refusal: DlstmError) -> str:
        """Give up on a node. One that was there from the start is the user's mistake; one that joined later is not."""
        ray.kill(worker.actor)
        self._unfit_node_ids.add(node_id)
        if node_id in self._initial_node_ids:
            raise refusal
        return f"{problem} The sweep goes on without that node."

    def _announce_wait(self, has_room: bool) -> None:
        """Tell the user, once, when the sweep has no worker: at once if no node has room, or else after a while."""
        now = time.monotonic()
        if self.ready:
            self._had_worker_at = now
            self._has_announced_wait = False
        elif not self._has_announced_wait and (not has_room or now > self._had_worker_at + _SILENT_WAIT_SECONDS):
            self._has_announced_wait = True
            self._say("Waiting for a worker: to compile its kernel, or for a node with a free CPU or GPU.")


def living_nodes() -> dict[str, Node]:
    """Each living node's resources, by its id. Raises a `DlstmError` if Ray can no longer serve the driver."""
    embedded.raise_if_stopped()
    remedy = "Finished trials are saved: once the cluster is back, run the same command again to resume."
    try:
        nodes = ray.nodes()
    except RayError:
        raise DlstmError(f"Ray's head node does not answer. {remedy}") from None
    living = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
    if ray.get_runtime_context().get_node_id() not in living:
        raise DlstmError(f"The node that runs this command has left the Ray cluster. {remedy}")
    return living

"""A sweep's actors, kept in step with the nodes that Ray has: they start where there is room, and again if they die."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError

from dlstm.cluster import actor, embedded
from dlstm.cluster.resources import Needs, Resources
from dlstm.spec.records import TrialSpec
from dlstm.support.errors import DlstmError, SpecError

_CENSUS_SECONDS = 2
_PATIENCE_SECONDS = 30  # without any worker, before the user is told
_FALSE_STARTS = 3  # for each worker


@dataclass(eq=False)
class WorkerHandle:
    """One actor, and what the driver has to tell it next."""

    actor: Any
    device: str  # that it holds in Ray
    at_once: int = 0  # until it is warm
    known: set[str] = field(default_factory=set)  # task variants
    jobs: dict[int, TrialSpec] = field(default_factory=dict)
    start: list[TrialSpec] = field(default_factory=list)
    stop: list[int] = field(default_factory=list)
    called_at: float | None = None  # while a call is in flight
    last_trial_seconds: float = math.inf


class WorkerRegistry:
    def __init__(self, resources: Resources, needs: Needs, say: Callable[[str], None]) -> None:
        self._resources, self._needs, self._say = resources, needs, say
        self._nodes = _living_nodes()
        resources.refuse_unfit(list(self._nodes.values()), needs)
        cloudpickle.register_pickle_by_value(actor)
        self._actors = ray.remote(actor.Actor)
        self._expected = actor.installed() if len(self._nodes) > 1 or resources.cluster else None
        self._first_nodes, self._unfit_nodes = set(self._nodes), set[str]()
        self.ready: list[WorkerHandle] = []
        self.starting: dict[Any, WorkerHandle] = {}  # by the call that will bring its greeting
        self._false_starts = 0
        self._counted_at, self._staffed_at = -math.inf, time.monotonic()

    def __len__(self) -> int:
        return len(self.ready) + len(self.starting)

    def close(self) -> None:
        if embedded.has_stopped():
            return
        for seat in [*self.ready, *self.starting.values()]:
            ray.kill(seat.actor)

    def recruit(self, trials: int) -> None:
        """Start as many actors as the nodes have room for, and `trials` can use."""
        embedded.raise_if_stopped()
        if (now := time.monotonic()) < self._counted_at + _CENSUS_SECONDS:
            return
        self._counted_at, before, self._nodes = now, self._nodes, _living_nodes()
        if before.keys() != self._nodes.keys():
            joined, left = len(self._nodes.keys() - before), len(before.keys() - self._nodes)
            self._say(f"The cluster has {len(self._nodes)} nodes now: {joined} joined, and {left} left.")
        fit = {name: node for name, node in self._nodes.items() if name not in self._unfit_nodes}
        wanted = Counter(self._resources.crew(list(fit.values()), self._needs, trials))
        missing = wanted - Counter(seat.device for seat in [*self.ready, *self.starting.values()])
        for device in list(missing.elements())[: max((self._resources.workers or trials) - len(self.ready), 0)]:
            barred = [name for name in self._nodes if name not in fit or self._resources.device_of(fit[name]) != device]
            self._start(device, barred)

        if self.ready:
            self._staffed_at = now
        elif now > self._staffed_at + (_PATIENCE_SECONDS if wanted.total() else 0):
            self._staffed_at = math.inf
            self._say("Waiting for a worker: to compile its kernel, or for a node with a free CPU or GPU.")

    def welcome(self, call: Any) -> str | None:
        """Take in an actor whose start has ended. Returns any notice for the user."""
        seat = self.starting.pop(call)
        try:
            greeting = actor.Greeting(*ray.get(call))
        except RayError as error:  # its node may have left, which is no reason to stop
            self._false_starts += 1
            if not self.ready and self._false_starts >= _FALSE_STARTS * (len(self) + 1):
                raise DlstmError(f"No worker could start: {error}") from None
            return None
        unusable = f"The node {greeting.name} has a GPU that its torch cannot use."
        if greeting.fault or self._resources.device not in (None, greeting.device):
            ray.kill(seat.actor)
            self._unfit_nodes.add(greeting.node)
            fault = f"The node {greeting.name} {greeting.fault}" if greeting.fault else unusable
            if greeting.node not in self._first_nodes:
                return f"{fault} The sweep goes on without that node."
            raise DlstmError(fault) if greeting.fault else SpecError("device", "cuda", f"{fault} Install a CUDA build.")
        seat.at_once, self._false_starts = self._resources.trials_at_once(greeting.device), 0
        self.ready.append(seat)
        return f"{unusable} It trains on a CPU." if greeting.device != seat.device else None

    def dismiss(self, seat: WorkerHandle) -> None:
        ray.kill(seat.actor)
        self.ready.remove(seat)
        self._counted_at = -math.inf

    def _start(self, device: str, barred: list[str]) -> None:
        resources = self._resources
        options = {
            # A GPU's worker claims no core, so that one meant for a CPU node can never keep it out.
            "num_cpus": self._needs.threads * (device == "cpu"),
            "num_gpus": int(device == "cuda"),
            "memory": None if resources.workers else self._needs.memory,
            "label_selector": {"ray.io/node-id": f"!in({','.join(barred)})"} if barred else None,
        }
        seat = WorkerHandle(self._actors.options(**options).remote(), device)
        at_once = {each: resources.trials_at_once(each) for each in ("cpu", "cuda")}
        self.starting[seat.actor.start.remote(self._expected, device, at_once, resources.checkpoint_seconds)] = seat


def _living_nodes() -> dict[str, dict[str, float]]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}

"""How many workers a sweep gets, and on what."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from dlstm.spec.fields import Options, choice, number, text, whole
from dlstm.support.errors import NO_VALUE, SpecError

TRIALS_A_GPU = 32  # the most streams whose work a GPU takes in side by side
_A_YEAR = 365 * 86_400

Node = Mapping[str, float]  # its resources, as Ray names them


class Needs(NamedTuple):
    """Of one worker."""

    threads: int
    memory: int


@dataclass(frozen=True)
class Resources(Options):
    """What the user asked for. Whatever is None is worked out from the machines."""

    address: Annotated[str | None, text] = None
    device: Annotated[str | None, choice("cpu", "cuda")] = None
    workers: Annotated[int | None, whole(1, 100_000)] = None
    trials_per_worker: Annotated[int | None, whole(1, TRIALS_A_GPU)] = None
    hang_seconds: Annotated[float, number(1, _A_YEAR)] = 600
    checkpoint_seconds: Annotated[float, number(0, _A_YEAR)] = 60

    @property
    def cluster(self) -> str | None:
        """The address to join. A Ray job belongs to its cluster without being told."""
        return self.address or ("auto" if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else None)

    def trials_at_once(self, device: str) -> int:
        return self.trials_per_worker or (TRIALS_A_GPU if device == "cuda" else 1)

    def device_of(self, node: Node) -> str:
        """On a node with GPUs only they train, because each needs a core to keep it busy."""
        return self.device or ("cuda" if node.get("GPU") else "cpu")

    def crew(self, nodes: Sequence[Node], needs: Needs, trials: int) -> dict[str, int]:
        """Workers by device. GPUs come first, and CPUs take the trials that they have no room for."""
        room = {"cuda": 0, "cpu": 0}
        for node in nodes:
            room[self.device_of(node)] += self._room(node, needs)
        most = self.workers or trials
        gpus = min(room["cuda"], most, trials)
        return {"cuda": gpus, "cpu": max(min(room["cpu"], most - gpus, trials - gpus * self.trials_at_once("cuda")), 0)}

    def refuse_unfit(self, nodes: Sequence[Node], needs: Needs) -> None:
        """A cluster that has no CPUs yet is waited for. One whose nodes cannot do this work is a mistake."""
        if self.device == "cuda" and not any(node.get("GPU") for node in nodes):
            raise SpecError("device", "cuda", "there is no GPU that torch can use. Leave it out to train on CPUs.")
        if 0 < (cpus := max(node.get("CPU", 0) for node in nodes)) < needs.threads:
            raise SpecError("train.threads", needs.threads, "no node has that many CPUs. Lower it, or add a node.")
        if cpus and not any(self._room(node, needs) for node in nodes):
            problem = f"a worker needs about {needs.memory / 1e9:,.1f} GB of memory, and no node has that."
            raise SpecError("architectures", NO_VALUE, f"{problem} Make them smaller, or give `workers` to try anyway.")

    def _room(self, node: Node, needs: Needs) -> int:
        cores = node.get("CPU", 0) // needs.threads
        memory = math.inf if self.workers else node.get("memory", 0) // needs.memory
        return int(min(cores, memory, node.get("GPU", 0) if self.device_of(node) == "cuda" else math.inf))

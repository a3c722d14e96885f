"""How many workers a sweep gets, and on which devices."""

import ctypes
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from dlstm.spec.fields import Options, choice, number, text, whole
from dlstm.support.errors import NO_VALUE, SpecError

TRIALS_A_GPU = 32  # the most CUDA streams that a GPU runs side by side
_YEAR_SECONDS = 365 * 86_400

Node = Mapping[str, float]  # a node's resources, as Ray names them


class Needs(NamedTuple):
    """What one worker needs: CPU threads, and memory in bytes."""

    threads: int
    memory: int


class LocalSize(NamedTuple):
    """What an embedded Ray offers, and the number of workers that this is meant for."""

    cpus: int
    gpus: int
    workers: int


@dataclass(frozen=True)
class Resources(Options):
    """The resources that the user asked for. Whatever is None is worked out from the machines."""

    address: Annotated[str | None, text] = None
    device: Annotated[str | None, choice("cpu", "cuda")] = None
    workers: Annotated[int | None, whole(1, 100_000)] = None
    trials_per_worker: Annotated[int | None, whole(1, TRIALS_A_GPU)] = None
    hang_seconds: Annotated[float, number(1, _YEAR_SECONDS)] = 600
    checkpoint_seconds: Annotated[float, number(0, _YEAR_SECONDS)] = 60

    @property
    def cluster(self) -> str | None:
        """The address of the cluster to join, or None to run on this machine. A Ray job joins its own cluster."""
        if self.address is None and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
            return "auto"
        return self.address

    def trials_at_once(self, device: str) -> int:
        """The most trials that one worker on this device runs at the same time."""
        return self.trials_per_worker or (TRIALS_A_GPU if device == "cuda" else 1)

    def device_of(self, node: Node) -> str:
        """The device that a node trains on. If it has GPUs, its cores are left free to keep them busy."""
        return self.device or ("cuda" if node.get("GPU") else "cpu")

    def local_size(self, threads: int) -> LocalSize:
        """The size of an embedded Ray for workers that each use this many threads."""
        from joblib import cpu_count  # it honours the limits of a container or a job scheduler

        gpus = 0 if self.device == "cpu" else _usable_gpus()
        workers = self.workers or gpus or max(cpu_count() // threads, 1)
        return LocalSize(max(cpu_count(), workers * threads), gpus, workers)

    def worker_counts(self, nodes: Sequence[Node], needs: Needs, trials: int) -> dict[str, int]:
        """The number of workers for each device. GPUs come first, and CPUs take the trials that are left over."""
        capacity = {"cuda": 0, "cpu": 0}
        for node in nodes:
            capacity[self.device_of(node)] += self._capacity(node, needs)
        most_workers = self.workers or trials
        gpu_workers = min(capacity["cuda"], most_workers, trials)
        trials_left = trials - gpu_workers * self.trials_at_once("cuda")
        cpu_workers = min(capacity["cpu"], most_workers - gpu_workers, trials_left)
        return {"cuda": gpu_workers, "cpu": max(cpu_workers, 0)}

    def refuse_unfit(self, nodes: Sequence[Node], needs: Needs) -> None:
        """Raise a SpecError if no node can hold a worker. A cluster without any CPUs may still be starting."""
        if self.device == "cuda" and not any(node.get("GPU") for node in nodes):
            raise SpecError("device", "cuda", "there is no GPU that torch can use. Leave it out to train on CPUs.")
        most_cpus = max(node.get("CPU", 0) for node in nodes)
        if most_cpus == 0:
            return
        if most_cpus < needs.threads:
            raise SpecError("train.threads", needs.threads, "no node has that many CPUs. Lower it, or add a node.")
        if not any(self._capacity(node, needs) for node in nodes):
            problem = f"a worker needs about {needs.memory / 1e9:,.1f} GB of memory, and no node has that."
            raise SpecError("architectures", NO_VALUE, f"{problem} Make them smaller, or give `workers` to try anyway.")

    def _capacity(self, node: Node, needs: Needs) -> int:
        """How many workers fit on a node. A number of workers that the user gave overrides the estimate of memory."""
        by_cores = node.get("CPU", 0) // needs.threads
        by_memory = math.inf if self.workers else node.get("memory", 0) // needs.memory
        by_gpus = node.get("GPU", 0) if self.device_of(node) == "cuda" else math.inf
        return int(min(by_cores, by_memory, by_gpus))


def _usable_gpus() -> int:
    """The GPUs that torch can use. Without NVIDIA's driver there are none, and Ray's start need not wait for torch."""
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count()

"""How many workers a sweep gets, and on what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from dlstm.spec.errors import SpecError
from dlstm.spec.fields import Options, choice, text, whole

TRIALS_A_GPU = 32  # the most streams whose work a GPU takes in side by side


class Crew(NamedTuple):
    device: str
    workers: int
    threads: int
    trials_each: int


@dataclass(frozen=True)
class Resources(Options):
    """What the user asked for. Whatever is None is worked out from the machines."""

    address: Annotated[str | None, text] = None
    device: Annotated[str | None, choice("cpu", "cuda")] = None
    workers: Annotated[int | None, whole(1, 100_000)] = None
    trials_per_worker: Annotated[int | None, whole(1, TRIALS_A_GPU)] = None

    def crew(self, nodes: Sequence[Mapping[str, float]], threads: int, trials: int) -> Crew:
        """From each node's CPUs and GPUs. Where there are GPUs only they train, since CPUs would hold up the end."""
        cpu_room = [int(node.get("CPU", 0)) // threads for node in nodes]
        gpu_room = sum(min(int(node.get("GPU", 0)), cpus) for node, cpus in zip(nodes, cpu_room, strict=True))
        if not any(cpu_room):
            raise SpecError("train.threads", threads, "no node has that many CPUs. Lower it, or add a node that has.")
        if self.device == "cuda" and not gpu_room:
            raise SpecError("device", "cuda", "there is no GPU that torch can use. Leave it out to train on CPUs.")
        if gpu_room and self.device != "cpu":
            workers = min(self.workers or gpu_room, gpu_room, trials)
            return Crew("cuda", workers, threads, self.trials_per_worker or TRIALS_A_GPU)
        return Crew("cpu", min(self.workers or sum(cpu_room), trials), threads, self.trials_per_worker or 1)

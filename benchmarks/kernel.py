"""The CPU kernel against stock PyTorch: forward and backward, float32, one core.

python benchmarks/kernel.py [--memory] [GROUP...]
"""

import argparse
import ctypes
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

import dlstm
from peers import GatedLoop, MaskedLSTM, PackedBiLSTM


class Shape(NamedTuple):
    """The sizes of one measurement."""

    batch: int
    steps: int
    inputs: int
    width: int  # of a layer or a direction


class Group(NamedTuple):
    """An architecture, its peer in stock PyTorch, and the shapes at which they are compared."""

    architecture: dict[str, Any]
    peer: Callable[[Any], torch.nn.Module]
    shapes: list[Shape]


SHAPES = [
    Shape(32, 40, 4, 16),
    Shape(100, 20, 4, 24),
    Shape(32, 40, 4, 32),
    Shape(16, 100, 16, 45),
    Shape(64, 40, 32, 64),
    Shape(100, 50, 1, 100),
    Shape(64, 40, 4, 128),
    Shape(32, 30, 96, 177),
    Shape(64, 60, 10, 256),
]
SINGLE = [Shape(1, 200, 8, 32), Shape(1, 200, 8, 256)]


def narrowed(layers: int) -> list[Shape]:
    """The same shapes, with their units shared among the layers."""
    return [shape._replace(width=round(shape.width / layers)) for shape in SHAPES]


def constrained(layers: int) -> dict[str, Any]:
    """The arguments of a constrained architecture."""
    return {"family": "constrained", "layers": layers}


GROUPS = {
    "dense": Group({"family": "unconstrained"}, MaskedLSTM, SHAPES + SINGLE),
    "constrained-4": Group(constrained(4), MaskedLSTM, SHAPES),
    "constrained-8": Group(constrained(8), MaskedLSTM, SHAPES),
    "gated-feedback": Group({"family": "gated-feedback", "layers": 3}, GatedLoop, SHAPES),
    "bidirectional": Group({"family": "bidirectional"}, PackedBiLSTM, SHAPES),
    "constrained-4-narrow": Group(constrained(4), MaskedLSTM, narrowed(4)),
    "constrained-8-narrow": Group(constrained(8), MaskedLSTM, narrowed(8)),
    "gated-feedback-narrow": Group({"family": "gated-feedback", "layers": 3}, GatedLoop, narrowed(3)),
    "bidirectional-narrow": Group({"family": "bidirectional"}, PackedBiLSTM, narrowed(2)),
}


def passes(group: Group, shape: Shape) -> list[Callable[[], None]]:
    """One forward and backward pass of ours, and one of the peer's, on the same weights and data."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    net = dlstm.build(dlstm.Architecture(**group.architecture, width=shape.width), shape.inputs)
    if group.peer is MaskedLSTM:
        # With no bias, a zero state stays zero, so the masked peer agrees without a hold.
        net.bias.detach()[1:].zero_()
    peer = group.peer(net)
    x, d_y = torch.randn(*shape[:3]), torch.randn(*shape[:2], net.output_size)
    lengths = torch.randint(shape.steps // 5, shape.steps + 1, (shape.batch,)) if group.peer is PackedBiLSTM else None
    with torch.no_grad():
        few = None if lengths is None else lengths[:2]
        torch.testing.assert_close(net(x[:2], few), peer(x[:2].transpose(0, 1), few).transpose(0, 1), atol=1e-5, rtol=0)

    def one_pass(module: torch.nn.Module, x: torch.Tensor, d_y: torch.Tensor) -> Callable[[], None]:
        def run() -> None:
            module.zero_grad()
            module(x, lengths).backward(d_y)

        return run

    return [one_pass(net, x, d_y), one_pass(peer, x.transpose(0, 1).contiguous(), d_y.transpose(0, 1).contiguous())]


def seconds(group: Group, shape: Shape) -> list[float]:
    """The median time of each side. They alternate in short bursts, so that drift hits both alike."""
    runs = passes(group, shape)
    times: list[list[float]] = [[], []]
    deadline = time.perf_counter() + 1.5
    while len(times[0]) < 4 or time.perf_counter() < deadline:
        for run, taken in zip(runs, times, strict=True):
            run()
            for _ in range(2):
                start = time.perf_counter()
                run()
                taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def _status_bytes(key: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(key + ":")[1].split()[0])


def _peak_of(group: Group, shape: Shape, side: int) -> int:
    passes(group, Shape(2, 3, 2, 4))[side]()  # loads the code
    return peak_rise(passes(group, shape)[side])


def peak_rise(run: Callable[[], object]) -> int:
    """The bytes by which resident memory rises at most during `run`."""
    ctypes.CDLL(None).malloc_trim(0)  # or it would reuse memory that the set-up freed
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    run()
    return _status_bytes("VmHWM") - before


def peak_bytes(group: Group, shape: Shape) -> list[float]:
    """The rise in resident memory during one pass, each side in a new process. Linux only."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(_peak_of, [group] * 2, [shape] * 2, [0, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS), metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--memory", action="store_true", help="measure peak memory in place of time")
    arguments = parser.parse_args()
    measure, unit, scale = (peak_bytes, "MB", 1e-6) if arguments.memory else (seconds, "ms", 1e3)
    for name in arguments.groups:
        group = GROUPS[name]
        ratios = []
        print(f"{name}, against {group.peer.__name__}")
        for shape in group.shapes:
            ours, theirs = measure(group, shape)
            ratios.append(theirs / ours)
            print(f"  {shape}".ljust(54), f"{ours * scale:8.2f} {unit} {theirs * scale:8.2f} {unit} {ratios[-1]:6.2f}x")
        print(f"  geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x", flush=True)


if __name__ == "__main__":
    main()

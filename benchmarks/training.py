"""Whole training steps, and trials an hour, against stock PyTorch on one GPU or on this machine's CPUs.

python benchmarks/training.py --device cuda|cpu [--precision fp32|tf32] [steps] [trials]
"""

import argparse
import itertools
import multiprocessing
import statistics
import time
from collections.abc import Callable
from functools import cache, partial
from multiprocessing.pool import Pool
from multiprocessing.synchronize import Barrier
from pathlib import Path

import torch

from dlstm import Architecture
from dlstm.cluster.resources import TRIALS_A_GPU
from dlstm.spec.records import Config, Decision, Epoch, Instructions, TrialResult, TrialSpec
from dlstm.spec.train import TrainOptions
from dlstm.tasks.base import Task
from dlstm.tasks.cards import find_card
from dlstm.tasks.data import Data
from dlstm.training.device_data import DeviceData
from dlstm.training.model import TrialModel
from dlstm.training.steps import Steps
from dlstm.training.streams import stream_for
from dlstm.training.worker import Worker
from stock import StockTrial

LAYERS = {"unconstrained": 1, "stacked": 2, "bidirectional": 1, "constrained": 4, "skip": 4, "feedback": 4}
GATED = "gated-feedback"


@cache
def sine() -> tuple[Task, Data]:
    task = find_card("sine").task({"samples": 2560, "eval_samples": 256})
    return task, task.load(Path())


@cache
def data_on(device: str) -> DeviceData:
    return DeviceData(*sine(), device)


def sized(family: str, units: int, lookahead: int = 2) -> Architecture:
    """An architecture with `units` in all its layers and directions."""
    layers = LAYERS.get(family, 4)
    timing = {} if family in ("stacked", "bidirectional") else {"lookahead": lookahead}
    directions = 2 if family == "bidirectional" else 1
    return Architecture(family, layers=layers, width=units // layers // directions, **timing)


def set_up(precision: str) -> None:
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"


def seconds_each(run: Callable[[], object], device: str, count: int = 10) -> float:
    times = []
    for _ in range(4):  # the first warms up, and the median ignores it
        start = time.perf_counter()
        for _ in range(count):
            run()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / count)
    return statistics.median(times[1:])


def as_graph(step: Callable[[], None]) -> Callable[[], None]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        step()
    return graph.replay


def compare_step(config: Config, device: str) -> tuple[float, float]:
    """Print one line. Returns our speed as a multiple of the peer's: in its fastest form, and eager."""
    device_data = data_on(device)
    batch = device_data.train.shuffled(config.train.batch_size, torch.Generator())[0]
    stream = stream_for(device_data.device, 0, config.train)
    with stream.activated():
        model = TrialModel(*sine(), config.architecture).to(device)
        steps = Steps(model, *sine(), config.train)
        backend = model.network.backend
        ours = seconds_each(partial(stream.run, steps.fit, batch), device)
    stream.close()

    def stock() -> Callable[[], None]:
        return partial(StockTrial(config, device_data).step, batch)

    eager = seconds_each(stock(), device)
    best = eager
    if device == "cuda":
        step = stock()  # kept alive, because its graph only borrows its tensors
        best = min(eager, seconds_each(as_graph(step), device))
    times = f"{ours * 1e3:7.2f} ms, stock {best * 1e3:7.2f} ms (eager {eager * 1e3:7.2f})"
    print(f"  {config.architecture.name:28} {backend:7} {times} {best / ours:6.2f}x", flush=True)
    return best / ours, eager / ours


def compare_steps(device: str, precision: str) -> None:
    options = TrainOptions(batch_size=64, precision=precision)
    sizes = (32, 64, 128, 256)
    dense_sizes = (96, 192, 384, 1024 if device == "cuda" else 512)

    def ratios(families: list[str], units: tuple[int, ...]) -> list[tuple[float, float]]:
        return [compare_step(Config(sized(*each), options), device) for each in itertools.product(families, units)]

    print("Training steps: batch 64, 50 positions")
    ungated = ratios(list(LAYERS), sizes)
    gated = ratios([GATED], sizes)
    dense = ratios(["unconstrained"], dense_sizes)
    mean = statistics.geometric_mean
    print(f"Ungated families up to 256 units: {mean(best for best, _ in ungated):.2f}x")
    best_form, eager = map(mean, zip(*gated, strict=True))
    print(f"Gated feedback: {eager:.2f}x the eager loop, {best_form:.2f}x that loop in its fastest form")
    print(f"Dense sizes: at least {min(best for best, _ in dense + ungated[: len(sizes)]):.2f}x")


def stock_trial(device: str, config: Config) -> float:
    trial = StockTrial(config, data_on(device))
    return min(trial.epoch() for _ in range(config.train.epochs))


@cache
def worker_on(device: str) -> Worker:
    return Worker(device)


def our_trials(device: str, configs: list[Config]) -> list[float]:
    """Each trial's best loss, from a worker fed as by a driver. They are search trials, so they skip the ablations."""
    waiting = [TrialSpec(number, "sine", config, 0, "search") for number, config in enumerate(configs)]
    room = TRIALS_A_GPU if device == "cuda" else 1
    instructions = Instructions({"sine": sine()})
    losses = []
    while len(losses) < len(configs):
        while waiting and room > 0:
            instructions.start.append(waiting.pop(0))
            room -= 1
        events, notices = worker_on(device).advance(instructions)
        assert not notices, notices
        instructions = Instructions()
        for trial, update in events:
            if isinstance(update, Epoch):
                instructions.decisions[trial] = Decision.CONTINUE
            elif isinstance(update, TrialResult):
                assert update.status == "complete", update.error
                losses.append(update.best.valid_loss)
                room += 1
    return losses


def warm_up(device: str, precision: str, configs: list[Config], ours: bool) -> None:
    set_up(precision)
    brief = [config._replace(train=TrainOptions(1, 2560, precision=precision)) for config in configs]
    if ours:
        our_trials(device, brief)
    else:
        for config in brief[:: len(brief) // 8]:
            stock_trial(device, config)


def _started(barrier: Barrier, *arguments: object) -> None:
    warm_up(*arguments)
    barrier.wait()


def warm_pool(processes: int, *arguments: object) -> Pool:
    """Processes that have warmed up, so that neither side is charged for starting them or for compiling."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(processes + 1)
    pool = context.Pool(processes, _started, (barrier, *arguments))
    barrier.wait(240)
    return pool


def compare_trials(device: str, precision: str) -> None:
    options = TrainOptions(epochs=4, batch_size=64, learning_rate=1e-2, schedule="constant", precision=precision)
    mix = itertools.product((32, 48, 64, 96, 128), (1, 5), [*LAYERS, GATED])
    configs = [Config(sized(family, units, ahead), options) for units, ahead, family in mix][-64:][::-1]
    cores = multiprocessing.cpu_count()

    def an_hour(name: str, processes: int, ours: bool) -> float:
        with warm_pool(processes, device, precision, configs, ours) as pool:
            start = time.perf_counter()
            if ours:
                shares = [configs] if device == "cuda" else [[config] for config in configs]
                losses = list(itertools.chain(*pool.map(partial(our_trials, device), shares, 1)))
            else:
                losses = pool.map(partial(stock_trial, device), configs, 1)
            rate = len(configs) * 3600 / (time.perf_counter() - start)
        print(f"  {name:24} {rate:9,.0f} an hour, median validation loss {statistics.median(losses):.3f}", flush=True)
        return rate

    print(f"{len(configs)} mixed small trials of 160 steps")
    ours = an_hour("ours", 1 if device == "cuda" else cores, ours=True)
    counts = sorted({1, *(min(count, cores) for count in ((4, 12) if device == "cuda" else (cores,)))})
    stock = [an_hour(f"stock, {count} at a time", count, ours=False) for count in counts]
    print(
        f"Trials an hour: {ours / stock[0]:.2f}x one at a time, {ours / max(stock):.2f}x the best number of processes"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["steps", "trials"])
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--precision", choices=["fp32", "tf32"], default="fp32")
    arguments = parser.parse_args()
    set_up(arguments.precision)
    print(f"{data_on(arguments.device).device_name}, {arguments.precision}, torch {torch.__version__}")
    for part in arguments.parts:
        {"steps": compare_steps, "trials": compare_trials}[part](arguments.device, arguments.precision)


if __name__ == "__main__":
    main()

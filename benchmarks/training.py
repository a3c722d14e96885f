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
from dlstm.spec.records import Config, TrialResult, TrialSpec
from dlstm.spec.train import TrainOptions
from dlstm.tasks.base import Task
from dlstm.tasks.cards import find_card
from dlstm.tasks.data import Data
from dlstm.training.device_data import DeviceData
from dlstm.training.model import TrialModel
from dlstm.training.steps import Steps
from dlstm.training.streams import CudaTrialStream, TrialStream
from dlstm.training.worker import Worker
from stock import StockTrial

LAYERS = {"unconstrained": 1, "stacked": 2, "bidirectional": 1, "constrained": 4, "skip": 4, "feedback": 4}
GATED = "gated-feedback"


@cache
def sine() -> tuple[Task, Data]:
    task = find_card("sine").task({"samples": 2560, "eval_samples": 256})
    return task, task.load(Path())


@cache
def problem_on(device: str) -> DeviceData:
    return DeviceData(*sine(), device)


def sized(family: str, units: int, lookahead: int = 2) -> Architecture:
    """With `units` in all its layers and directions."""
    layers = LAYERS.get(family, 4)
    timing = {} if family in ("stacked", "bidirectional") else {"lookahead": lookahead}
    return Architecture(family, layers=layers, width=units // layers // (1 + (family == "bidirectional")), **timing)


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
    problem = problem_on(device)
    selection = problem.train.shuffled(config.train.batch_size, torch.Generator())[0]
    lane = (CudaTrialStream if device == "cuda" else TrialStream)(0, config.train)
    with lane.turn():
        model = TrialModel(*sine(), config.architecture).to(device)
        steps, backend = Steps(model, *sine(), config.train), model.network.backend
        ours = seconds_each(partial(lane.run, steps.fit, selection), device)
    lane.close()

    def stock() -> Callable[[], None]:
        return partial(StockTrial(config, problem).step, selection)

    best = eager = seconds_each(stock(), device)
    if device == "cuda":
        step = stock()  # kept alive, because its graph only borrows its tensors
        best = min(eager, seconds_each(as_graph(step), device))
    times = f"{ours * 1e3:7.2f} ms, stock {best * 1e3:7.2f} ms (eager {eager * 1e3:7.2f})"
    print(f"  {config.architecture.name:28} {backend:7} {times} {best / ours:6.2f}x", flush=True)
    return best / ours, eager / ours


def compare_steps(device: str, precision: str) -> None:
    options = TrainOptions(batch_size=64, precision=precision)
    sizes, dense_sizes = (32, 64, 128, 256), (96, 192, 384, 1024 if device == "cuda" else 512)

    def ratios(families: list[str], units: tuple[int, ...]) -> list[tuple[float, float]]:
        return [compare_step(Config(sized(*each), options), device) for each in itertools.product(families, units)]

    print("Training steps: batch 64, 50 positions")
    ungated, gated, dense = ratios(list(LAYERS), sizes), ratios([GATED], sizes), ratios(["unconstrained"], dense_sizes)
    mean = statistics.geometric_mean
    print(f"Ungated families up to 256 units: {mean(best for best, _ in ungated):.2f}x")
    best_form, eager = map(mean, zip(*gated, strict=True))
    print(f"Gated feedback: {eager:.2f}x the eager loop, {best_form:.2f}x that loop in its fastest form")
    print(f"Dense sizes: at least {min(best for best, _ in dense + ungated[: len(sizes)]):.2f}x")


def stock_trial(device: str, config: Config) -> float:
    trial = StockTrial(config, problem_on(device))
    return min(trial.epoch() for _ in range(config.train.epochs))


@cache
def worker_on(device: str) -> Worker:
    return Worker(device)


def our_trials(device: str, configs: list[Config]) -> list[float]:
    """As a driver feeds a worker. They are search trials, which like the peer's skip the ablations."""
    waiting = [TrialSpec(number, "sine", config, 0, "search") for number, config in enumerate(configs)]
    places, problems, losses = TRIALS_A_GPU if device == "cuda" else 1, {"sine": sine()}, []
    while len(losses) < len(configs):
        start, waiting = waiting[:places], waiting[places:]
        events, notices = worker_on(device).advance(problems, start, [])
        ended = [news for _, news in events if isinstance(news, TrialResult)]
        assert not notices, notices
        assert all(outcome.status == "complete" for outcome in ended), [outcome.error for outcome in ended]
        losses += [outcome.best.valid_loss for outcome in ended if outcome.best]
        places, problems = places - len(start) + len(ended), {}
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
    """Neither side is charged for starting processes or compiling."""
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
    print(f"{problem_on(arguments.device).device_name}, {arguments.precision}, torch {torch.__version__}")
    for part in arguments.parts:
        {"steps": compare_steps, "trials": compare_trials}[part](arguments.device, arguments.precision)


if __name__ == "__main__":
    main()

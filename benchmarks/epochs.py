"""A whole epoch of each task, validation included, against a stock PyTorch script on one core.

python benchmarks/epochs.py TABLE.csv TARGET [TASK...]
"""

import argparse
import statistics
import time

import torch

from dlstm.runner.api import plan_sweep
from dlstm.spec.records import TrialSpec
from dlstm.training.device_data import DeviceData
from dlstm.training.trial import Trial
from stock import StockTrial

ARCHITECTURES = [
    {"family": "stacked", "layers": 2},
    {"family": "bidirectional"},
    {"family": ["unconstrained", "constrained", "skip", "feedback", "gated-feedback"], "lookahead": 2},
]
SECONDS_A_FAMILY = 4


def compare(task: dict[str, object]) -> None:
    """At the card's own size and training options."""
    [variant] = plan_sweep({"task": task, "architectures": ARCHITECTURES, "train": {"patience": 999}}).variants
    problem, ratios = DeviceData(variant.task, variant.data), []
    print(variant.label)
    for config in variant.listed:
        ours, stock = Trial(TrialSpec(1, "", config, 1, "search"), problem), StockTrial(config, problem)
        stock.step(problem.train.shuffled(4, torch.default_generator)[0])  # warms up; ours does so in its first turn
        ours.advance()
        while not ours.advance():
            pass
        pairs, deadline = [], time.perf_counter() + SECONDS_A_FAMILY
        while not pairs or (time.perf_counter() < deadline and len(pairs) < 7):
            while not (epoch := ours.advance()):
                pass
            start = time.perf_counter()
            stock.epoch()
            pairs.append((epoch.seconds, time.perf_counter() - start))
        mine, theirs = map(statistics.median, zip(*pairs, strict=True))
        ratios.append(theirs / mine)
        print(f"  {config.architecture.name:28} {mine:6.3f} s, stock {theirs:6.3f} s {ratios[-1]:6.2f}x", flush=True)
    print(f"  geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("target")
    parser.add_argument("tasks", nargs="*", default=["reversal", "sine", "masked-lm", "pos", "table"])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # for both sides
    for name in arguments.tasks:
        compare({"name": name} | ({"path": arguments.table, "target": arguments.target} if name == "table" else {}))


if __name__ == "__main__":
    main()

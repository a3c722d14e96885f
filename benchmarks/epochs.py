"""A whole epoch of each task, validation included, against a stock PyTorch script on one core.

python benchmarks/epochs.py TABLE.csv TARGET [TASK...]
"""

import argparse
import statistics
import time

import torch

from dlstm.runner.api import plan_sweep
from dlstm.spec.records import Epoch, TrialSpec
from dlstm.training.device_data import DeviceData
from dlstm.training.trial import Trial
from stock import StockTrial

ARCHITECTURES = [
    {"family": "stacked", "layers": 2},
    {"family": "bidirectional"},
    {"family": ["unconstrained", "constrained", "skip", "feedback", "gated-feedback"], "lookahead": 2},
]
SECONDS_A_FAMILY = 4


def next_epoch(trial: Trial) -> Epoch:
    """Train until the trial reports an epoch."""
    while True:
        update = trial.advance()
        if isinstance(update, Epoch):
            return update


def compare(task: dict[str, object]) -> None:
    """Print each family's time for an epoch, at the card's own size and training options."""
    [variant] = plan_sweep({"task": task, "architectures": ARCHITECTURES, "train": {"patience": 999}}).variants
    device_data = DeviceData(variant.task, variant.data)
    ratios = []
    print(variant.label)
    for config in variant.listed:
        ours = Trial(TrialSpec(1, "", config, 1, "tuning"), device_data)  # this origin waits for no decisions
        stock = StockTrial(config, device_data)
        # Both sides warm up first.
        stock.step(device_data.train.shuffled(4, torch.default_generator)[0])
        next_epoch(ours)
        pairs = []
        deadline = time.perf_counter() + SECONDS_A_FAMILY
        while not pairs or (time.perf_counter() < deadline and len(pairs) < 7):
            epoch = next_epoch(ours)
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

"""What a training step costs with output taps, against a plain d-LSTM of the same delay and parameters.

    python benchmarks/taps.py [LOOKAHEAD]

Each task has its card's size and batches, on one thread. A step is all that a trial does for one batch: the encoder,
the network, the read-out, the loss, the backward pass and Adam. The networks take turns, and the least time counts.
"""

import sys
import time

import torch

from dlstm import Architecture
from dlstm.runner.api import plan_sweep
from dlstm.runner.variant import Variant
from dlstm.tasks.batches import Batches, Uploader
from dlstm.training.model import TrialModel
from dlstm.training.steps import Steps

TASKS = [
    {"name": "sine"},
    {"name": "reversal", "length": 40, "vocabulary": 3},
    {"name": "reversal", "length": 40, "vocabulary": 8},
    {"name": "pos"},
    {"name": "masked-lm"},
]
ROUNDS = 40


def step_seconds(variant: Variant, architectures: list[Architecture]) -> list[float]:
    """Return the least time that a training step takes under each architecture."""
    task, data, train = variant.task, variant.data, variant.trains[0]
    batches = Batches(data.train, data.objective, Uploader())
    batch = batches.shuffled(train.batch_size, torch.Generator().manual_seed(0))[0]
    trials = [Steps(TrialModel(task, data, each), task, data, train) for each in architectures]
    least = [float("inf")] * len(trials)
    for _ in range(ROUNDS):
        for index, steps in enumerate(trials):
            started = time.perf_counter()
            steps.fit(batch)
            least[index] = min(least[index], time.perf_counter() - started)
    return least


def main(lookahead: int) -> None:
    """Print a line for each task."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # as a worker does
    print(f"{'task':10} {'outputs':>7} {'params':>7} {'plain, ms':>10} {'tapped, ms':>10} {'ratio':>6}")
    for task in TASKS:
        listed = {"family": ["unconstrained", "tapped"], "lookahead": lookahead}
        [variant] = plan_sweep({"task": task, "architectures": [listed]}).variants
        plain, tapped = step_seconds(variant, [config.architecture for config in variant.listed])
        sizes = f"{variant.data.objective.size:7} {variant.budgets[0]:7}"
        print(f"{task['name']:10} {sizes} {1e3 * plain:10.2f} {1e3 * tapped:10.2f} {tapped / plain:6.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 32)

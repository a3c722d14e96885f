"""What the search costs the driver for each trial, from the first thousand to the last: python benchmarks/search.py

An scheduler is fed made-up learning curves. The time is the processor's, for proposing, pruning and finishing.
"""

import random
import sys
import time
from itertools import count

import psutil

from dlstm.runner.api import plan_sweep
from dlstm.runner.scheduler import TrialScheduler
from dlstm.spec.records import Epoch, TrialResult, TrialSpec

EPOCHS, STRIDE = 30, 1000
SWEEP = {
    "task": {"name": "sine", "samples": 8, "eval_samples": 8},
    "train": {"epochs": EPOCHS},
    "search": {
        "trials": 10_000,
        "layers": [2, 3, 4],
        "lookahead": {"min": 0, "max": 10},
        "learning_rate": {"min": 1e-3, "max": 3e-2},
    },
}


def run_trial(scheduler: TrialScheduler, job: TrialSpec, noise: random.Random) -> None:
    architecture, outcome = job.config.architecture, TrialResult("complete")
    floor = abs(architecture.lookahead - 5) + architecture.pattern.count("g") / 4 + noise.random()
    for number in range(1, EPOCHS + 1):
        outcome.best = Epoch(number, 0, 0, floor + noise.uniform(4, 5) / number, 0)
        outcome.epochs.append(outcome.best)
        if number < EPOCHS and scheduler.should_prune(job, outcome.best):
            outcome.status = "pruned"
            break
    scheduler.finish(job, outcome)


def main(settings: list[str]) -> None:
    plan, noise = plan_sweep(SWEEP, settings), random.Random(0)
    scheduler = TrialScheduler(plan.variants[0], 1, [], {})
    print("trials  ms a trial  kB a trial")
    seconds, memory = time.process_time(), psutil.Process().memory_info().rss
    for number in count(1):
        entry = scheduler.next_entry(1)
        if entry is None or entry.origin != "search":
            return
        run_trial(scheduler, TrialSpec(number, "sine", *entry), noise)
        if number % STRIDE == 0:
            before, (seconds, memory) = (seconds, memory), (time.process_time(), psutil.Process().memory_info().rss)
            print(
                f"{number:6}  {1e3 * (seconds - before[0]) / STRIDE:10.2f}  {(memory - before[1]) / 1e3 / STRIDE:10.1f}"
            )


if __name__ == "__main__":
    main(sys.argv[1:])  # such as search.cost=flops

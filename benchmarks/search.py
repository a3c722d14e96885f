"""What the search costs the driver for each trial, from the first thousand to the last: python benchmarks/search.py

The real driver is fed made-up learning curves. The time is the processor's, for proposing, pruning and writing rows.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

import psutil

from dlstm.runner.api import plan_sweep
from dlstm.spec.records import TrialSpec

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from in_process import ScriptedPool, drive

EPOCHS = 30
STRIDE = 1000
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


class MadeUpCurves:
    """Scores that fall towards a floor of each architecture's own. Every `STRIDE` trials, it prints their cost."""

    def __init__(self) -> None:
        self._noise = random.Random(0)
        self._floor = 0.0
        self._seconds = 0.0
        self._memory = 0

    def __call__(self, spec: TrialSpec, epoch: int) -> float:
        if epoch == 1:
            architecture = spec.config.architecture
            self._floor = abs(architecture.lookahead - 5) + architecture.pattern.count("g") / 4 + self._noise.random()
            if spec.trial % STRIDE == 1:
                self._print_cost(trials=spec.trial - 1)
        return self._floor + self._noise.uniform(4, 5) / epoch

    def _print_cost(self, trials: int) -> None:
        seconds = time.process_time()
        memory = psutil.Process().memory_info().rss
        if trials > 0:
            milliseconds = 1e3 * (seconds - self._seconds) / STRIDE
            kilobytes = (memory - self._memory) / 1e3 / STRIDE
            print(f"{trials:6}  {milliseconds:10.2f}  {kilobytes:10.1f}", flush=True)
        self._seconds = seconds
        self._memory = memory


def main(settings: list[str]) -> None:
    plan = plan_sweep(SWEEP, settings)
    print("trials  ms a trial  kB a trial")
    with tempfile.TemporaryDirectory() as folder:
        drive(plan, Path(folder), ScriptedPool(MadeUpCurves(), EPOCHS))


if __name__ == "__main__":
    main(sys.argv[1:])  # such as search.cost=flops

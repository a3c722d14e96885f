"""Whether a block study finds the blocks that a planted problem needs: python benchmarks/planted_blocks.py FOLDER

Each problem's target reads the input a known number of steps ahead. Only a skip block lets a network see further ahead
than its stack does, so the blocks that it needs follow from the wiring and the delay. Feedback is never needed.

The results stay in FOLDER, so the same command again resumes. HELD_OUT was fixed before it was first run. Change the
rule of the verdicts only by what --tuning shows.
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dlstm
from dlstm.analysis.block_findings import BlockFindings

LENGTH = 12
NETWORKS = {
    "three": {"pattern": "xxx/xxx/xxx", "delay": 2, "width": 10},  # its stack sees 0 steps ahead
    "three-late": {"pattern": "xxx/xxx/xxx", "delay": 3, "width": 10},  # its stack sees 1
    "four": {"pattern": "x.../xx../xxx./xxxx", "delay": 3, "width": 8},  # its stack sees 0
}
# By the network and the steps ahead: the blocks of which one is needed. Every other problem needs none.
NEEDED = {("three", 1): {(1, 3)}, ("four", 1): {(1, 3), (1, 4), (2, 4)}, ("four", 2): {(1, 4)}}


class Problem(NamedTuple):
    """A network, and the options of its task."""

    network: str
    form: str  # linear, product, nested or none
    ahead: int
    noise: float  # its share of the target's variance
    classes: bool
    seed: int

    @property
    def needed(self) -> set[tuple[int, int]]:
        """The blocks of which one is needed."""
        return NEEDED.get((self.network, self.ahead), set())


TUNING = [
    Problem("three", "linear", 0, 0.0, False, 1),
    Problem("three", "product", 0, 0.02, False, 2),
    Problem("three", "nested", 1, 0.3, False, 3),
    Problem("three", "linear", 1, 0.1, True, 4),
    Problem("three", "product", 0, 0.1, True, 5),
    Problem("three", "none", 0, 1.0, False, 6),
    Problem("four", "nested", 0, 0.02, False, 7),
    Problem("four", "product", 2, 0.1, False, 8),
]
HELD_OUT = [
    Problem("three", "linear", 1, 0.05, False, 101),
    Problem("three", "product", 1, 0.1, False, 102),
    Problem("three", "nested", 1, 0.1, True, 103),
    Problem("three", "linear", 1, 0.6, False, 104),
    Problem("four", "nested", 2, 0.05, False, 105),
    Problem("four", "linear", 2, 0.2, True, 106),
    Problem("four", "linear", 1, 0.1, False, 107),
    Problem("three", "nested", 0, 0.05, False, 108),
    Problem("three", "product", 0, 0.2, False, 109),
    Problem("three", "linear", 0, 0.2, True, 110),
    Problem("three-late", "linear", 1, 0.1, False, 111),
    Problem("three-late", "product", 1, 0.05, False, 112),
    Problem("four", "linear", 0, 0.5, False, 113),
    Problem("three", "none", 0, 1.0, False, 114),
    Problem("three", "none", 0, 1.0, True, 115),
    Problem("four", "none", 0, 1.0, False, 116),
]


class Planted(dlstm.Task):
    """A target that reads the input `ahead` steps ahead, and the step before that."""

    form: str = "linear"
    ahead: int = 0
    noise: float = 0.1
    classes: bool = False
    data_seed: int = 0

    def load(self, base: Path) -> dlstm.Data:
        """Three splits of short sequences."""
        random = np.random.default_rng(self.data_seed)
        train, valid, test = (self._split(random, count) for count in (480, 200, 200))
        objective = dlstm.Classification(2) if self.classes else dlstm.Regression.standardising(train.targets)
        return dlstm.Data(train, valid, test, objective, features=1)

    def _split(self, random: np.random.Generator, count: int) -> dlstm.Split:
        x = random.standard_normal((count, LENGTH))
        padded = np.pad(x, [(0, 0), (1, self.ahead)])
        furthest, before = padded[:, self.ahead + 1 :], padded[:, self.ahead : -1]
        signal = {
            "linear": furthest - 0.7 * before,
            "product": furthest * before + 0.5 * before,
            "nested": np.tanh(1.5 * furthest + before),
            "none": random.standard_normal(x.shape),
        }[self.form]
        y = np.sqrt(1 - self.noise) * signal / signal.std() + np.sqrt(self.noise) * random.standard_normal(x.shape)
        return dlstm.Split.of_arrays(x[..., None], (y > 0).astype(int) if self.classes else y)


def study(network: str, problems: list[Problem], folder: Path, workers: int | None) -> dict[int, BlockFindings]:
    """Sweep one network on its problems and study its blocks. Return the findings by each problem's seed."""
    tasks = [
        {"name": f"{__file__}:Planted", "data_seed": problem.seed}
        | {option: getattr(problem, option) for option in ("form", "ahead", "noise", "classes")}
        for problem in problems
    ]
    train = {"epochs": 20, "batch_size": 32, "learning_rate": 0.02}
    spec = {"task": tasks, "train": train, "architectures": [NETWORKS[network]]}
    dlstm.sweep(spec, folder / network, workers=workers, progress=False)
    blocks = dlstm.study_blocks(folder / network, spec=spec, workers=workers, progress=False)
    return {findings.evidence.row["task_data_seed"]: findings for findings in blocks.networks()}


def outcome(problem: Problem, findings: BlockFindings) -> str:
    """`right`, `undecided` if the verdicts claim less than the truth, or `WRONG` if they claim anything else."""
    claimed = [set(group) for group in findings.verdicts.needed]
    claims_none = findings.verdicts.sparsest == frozenset() and findings.sparsest_is_shown
    if problem.form == "none":
        return "WRONG" if claimed or claims_none else "right"
    if not problem.needed:
        if claimed:
            return "WRONG"
        return "right" if claims_none else "undecided"
    if claims_none or any(not group >= problem.needed for group in claimed):
        return "WRONG"
    return "right" if claimed == [problem.needed] else "undecided"


def main() -> None:
    """Run and judge the problems, and print a line for each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tuning", action="store_true", help="the problems that may be tuned on")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NETWORKS, help="only their problems")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    folder = arguments.folder / ("tuning" if arguments.tuning else "held-out")

    outcomes: Counter[str] = Counter()
    for network in arguments.networks:
        problems = [each for each in (TUNING if arguments.tuning else HELD_OUT) if each.network == network]
        by_seed = study(network, problems, folder, arguments.workers) if problems else {}
        for problem in problems:
            findings = by_seed[problem.seed]
            outcomes[outcome(problem, findings)] += 1
            print(f"{outcome(problem, findings):9}  {problem}", *findings.sentences(), sep="\n    ", flush=True)
    print(", ".join(f"{outcomes[name]} {name}" for name in ("right", "undecided", "WRONG")))


if __name__ == "__main__":
    main()

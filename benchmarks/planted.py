"""Whether the default sweep of a table finds a lookahead that was planted in it: python benchmarks/planted.py FOLDER

It runs `dlstm sweep TABLE --target y` on each problem, and judges the answer of `dlstm report --format json`. The
tables and results stay in FOLDER, so the same command again resumes, and --no-training only judges what is there.

planted-held-out.csv was fixed before any default was chosen. Tune on planted-tuning.csv alone.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dlstm.spec.table_sweep import LOOKAHEADS
from planted_tables import Problem, make_table, read_problems

DLSTM = [sys.executable, "-m", "dlstm"]


class Answer(NamedTuple):
    """What the report says about a problem's lookahead. Both ends are None if it names none."""

    problem: Problem
    at_least: int | None
    enough: int | None

    @property
    def states_a_range(self) -> bool:
        """Whether it says anything about the lookahead."""
        return self.at_least is not None

    @property
    def holds_truth(self) -> bool:
        """Whether it states a range, perhaps with no upper end, that the true lookahead is in."""
        truth = self.problem.lookahead
        return self.at_least is not None and self.at_least <= truth and (self.enough is None or truth <= self.enough)

    @property
    def is_sharp(self) -> bool:
        """Whether `enough` is the first lookahead tried that covers the truth."""
        return self.enough == min(tried for tried in LOOKAHEADS if tried >= self.problem.lookahead)

    @property
    def remark(self) -> str:
        """What is amiss, if anything."""
        if not self.states_a_range:
            return "no answer" if self.problem.has_signal else ""
        if not self.problem.has_signal:
            return "CLAIMS A NEED" if self.at_least else "claims a signal"
        if not self.holds_truth:
            return "WRONG"
        return "" if self.is_sharp else "wide"


def run_sweep(problem: Problem, folder: Path, options: Sequence[str]) -> None:
    """Write the problem's table into `folder`, and run or resume its sweep there."""
    table = f"{problem.name}.csv"
    make_table(problem).write_csv(folder / table)
    command = [*DLSTM, "sweep", table, "--target", "y", "--out", problem.name, *options]
    with (folder / f"{problem.name}.log").open("a") as log:
        subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=True)


def read_answer(problem: Problem, folder: Path) -> Answer:
    """The answer from the problem's results."""
    command = [*DLSTM, "report", str(folder / problem.name), "--format", "json"]
    [report] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    lookahead = report["lookahead"] or {"at_least": None, "enough": None}
    return Answer(problem, lookahead["at_least"], lookahead["enough"])


def print_totals(answers: Sequence[Answer]) -> None:
    """Print the share of the answers that meet each aim."""
    with_signal = [answer for answer in answers if answer.problem.has_signal]
    without = [answer for answer in answers if not answer.problem.has_signal]
    outcomes = {
        "With a signal, a range is stated": [answer.states_a_range for answer in with_signal],
        "A stated range holds the truth (aim: 95%)": [each.holds_truth for each in answers if each.states_a_range],
        "With a strong signal, `enough` is the first lookahead that covers the truth (aim: 80%)": [
            answer.is_sharp for answer in with_signal if answer.problem.is_strong
        ],
        "With no signal, a need is claimed (aim: at most 5%)": [bool(answer.at_least) for answer in without],
    }
    for label, hits in outcomes.items():
        if hits:
            print(f"{label}: {sum(hits)} of {len(hits)}, {sum(hits) / len(hits):.0%}")


def main() -> None:
    """Run and judge the problems, and print a line for each."""
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other option is passed to `dlstm sweep`.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--problems", type=Path, default=Path(__file__).with_name("planted-held-out.csv"))
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these problems, in place of all")
    parser.add_argument("--no-training", action="store_true", help="judge the problems that have results")
    arguments, sweep_options = parser.parse_known_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    answers = []
    for problem in read_problems(arguments.problems):
        if arguments.only and problem.name not in arguments.only:
            continue
        if arguments.no_training and not (folder / problem.name).exists():
            continue
        started = time.perf_counter()
        if not arguments.no_training:
            run_sweep(problem, folder, sweep_options)
        seconds = time.perf_counter() - started
        answer = read_answer(problem, folder)
        answers.append(answer)
        target = f"{problem.classes} classes" if problem.classes else "numbers"
        recipe = f"{problem.rows:6,} rows  {problem.form:8}  {target:9}  noise {problem.noise:4.0%}"
        found = f"truth {problem.lookahead:2}  at least {answer.at_least!s:4}  enough {answer.enough!s:4}"
        print(f"{problem.name}  {recipe}  {found}  {seconds:3.0f} s  {answer.remark}".rstrip(), flush=True)
    print_totals(answers)


if __name__ == "__main__":
    main()

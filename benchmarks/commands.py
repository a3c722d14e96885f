"""Each command from the shell, on a small and a large sweep of a made-up table: python benchmarks/commands.py

The large one has 1,024 units, batches of one window of 5,000 steps, two threads, and 50,000 rows to predict.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import yaml

SMALL = {
    "task": {"name": "table", "path": "train.csv", "target": "y"},
    "params": 1000,
    "train": {"epochs": 3},
    "architectures": ["stacked", {"family": "unconstrained", "delay": 2}, {"family": "skip", "lookahead": 2}],
    "search": {"trials": "all", "finalists": 1, "layers": 2, "lookahead": [0, 1, 2, 3]},
}
LARGE = {
    "task": SMALL["task"] | {"window": 5000},
    "seeds": 1,
    "train": {"epochs": 1, "batch_size": 1, "threads": 2},
    "architectures": [
        {"family": "unconstrained", "width": 1024, "delay": 2},
        {"family": "gated-feedback", "layers": 8, "width": 32, "lookahead": 2},
    ],
}
EXPORTED = "import csv, model; model.Model().predict(list(csv.DictReader(open('../train.csv'))))"


def write_table(file: Path, rows: int) -> None:
    """Write a CSV file whose target `y` needs a lookahead of 2."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(rows, 6))
    sky = generator.choice(["sun", "rain", "fog"], rows)
    pl.DataFrame(x).with_columns(sky=sky, y=np.roll(x[:, 0], -2) + (sky == "fog")).write_csv(file, float_precision=3)


def seconds(words: list[str], folder: Path) -> float:
    """The time that Python takes with these arguments: to its exit, or for `ui` until it prints its address."""
    started = time.perf_counter()
    command = [sys.executable, *words]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        if "ui" in words:
            succeeded = bool(process.stdout.readline())
        else:
            process.communicate()
            succeeded = process.returncode == 0
        taken = time.perf_counter() - started
        process.terminate()
    assert succeeded, words
    return taken


def time_commands(sweep: dict, train_rows: int, new_rows: int, trial: object, folder: Path) -> None:
    """Run a sweep and then each command on its results, and print their times."""
    write_table(folder / "train.csv", train_rows)
    write_table(folder / "new.csv", new_rows)
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    run_sweep = "sweep sweep.yaml --out out"  # the second time, it has nothing left to train
    commands = ["--help", "sweep sweep.yaml --dry-run", run_sweep, run_sweep, "query out best"]
    commands += [f"{name} out" for name in ("compare", "blocks", "report", "sync", "ui")]
    commands += [f"export out {trial} --out model", f"predict out {trial} new.csv"]
    if "search" in sweep:
        commands += ["replay out", "blocks out --study --sweep sweep.yaml"]
    for command in commands:
        print(f"{seconds(['-m', 'dlstm', *command.split()], folder):8.2f} s  dlstm {command}", flush=True)
    print(f"{seconds(['-c', EXPORTED], folder / 'model'):8.2f} s  the exported model on {train_rows:,} rows\n")


if __name__ == "__main__":
    for case in (SMALL, 2000, 100, "best"), (LARGE, 8000, 50_000, 1):
        with TemporaryDirectory() as scratch:
            time_commands(*case, Path(scratch))

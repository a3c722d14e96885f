"""What the driver costs, on whole sweeps with real Ray and MLflow.

python benchmarks/driver.py search   # 10,000 trivial trials that the search proposes: time and memory for each thousand
python benchmarks/driver.py listed   # the same for listed trials, which also store weights
python benchmarks/driver.py busy     # the quickstart: when its first trial starts, and how much the workers train
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
import psutil
import yaml
from joblib import cpu_count

TRIVIAL = {
    "task": {"name": "sine", "length": 4, "past": 1, "future": 1, "samples": 4, "eval_samples": 4},
    "train": {"epochs": 1},
}
SPACE = {"layers": [2, 3], "width": {"min": 1, "max": 8}, "lookahead": {"min": 0, "max": 7}}


def start(spec: str | Path, out: Path, workers: int) -> subprocess.Popen[str]:
    """A running `dlstm sweep`, whose progress lines can be read."""
    words = [sys.executable, "-m", "dlstm", "sweep", str(spec), "--out", str(out), "--workers", str(workers)]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def scale(kind: str, trials: int, workers: int, folder: Path) -> None:
    """Print the pace and the driver's cost for each tenth of a sweep of trivial trials."""
    search = SPACE | {"trials": trials, "finalists": 1, "learning_rate": {"min": 1e-4, "max": 1e-1}}
    listed = {"seeds": trials, "architectures": [{"family": "skip", "width": 2}]}
    sections = {"seeds": 1, "search": search} if kind == "search" else listed
    spec = folder / "sweep.yaml"
    spec.write_text(yaml.safe_dump(TRIVIAL | sections))
    step = trials // 10
    marks = []  # the trials done, the clock and the driver's processor time
    line = ""
    print("up to trial  trials/s  driver's CPU ms a trial  driver's MB")
    with start(spec, folder / "out", workers) as sweep:
        driver = psutil.Process(sweep.pid)
        for line in sweep.stderr:
            found = re.match(r"\[(\d+)/", line)
            if found is None:
                continue
            done = int(found[1])
            if done == 1 or done % step == 0:
                marks.append((done, time.perf_counter(), sum(driver.cpu_times()[:2])))
                if done > 1:
                    count, seconds, cpu = (now - before for now, before in zip(marks[-1], marks[-2], strict=True))
                    megabytes = driver.memory_info().rss / 1e6
                    print(f"{done:11,} {count / seconds:9.0f} {1e3 * cpu / count:24.1f} {megabytes:12.0f}", flush=True)
    assert sweep.returncode == 0, line
    ended = time.perf_counter()
    print(f"MLflow was complete, and the command had ended, {ended - marks[-1][1]:.1f} s after the last trial.")
    print(f"From the first trial to that end: {trials / (ended - marks[0][1]):.0f} trials/s.")


def busy(workers: int, folder: Path) -> None:
    """Print how soon the quickstart's workers start to train, and for what share of the time they do."""
    asked_at = time.time()
    with start("quickstart", folder / "out", workers) as sweep:
        said = sweep.communicate()[1]
    assert sweep.returncode == 0, said
    trials = pl.read_parquet(folder / "out/trials/*.parquet")
    starts = trials["started_at"].dt.timestamp("ms") / 1000
    seconds = trials["train_seconds"]
    share = seconds.sum() / workers / ((starts + seconds).max() - starts.min())
    print(f"The first trial started after {starts.min() - asked_at:.1f} s.")
    print(f"From then to the last epoch, {workers} workers were in an epoch {share:.1%} of the time.")
    print(f"The command took {time.time() - asked_at:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["search", "listed", "busy"], nargs="?", default="search")
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--workers", type=int, default=cpu_count())
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.kind == "busy":
            busy(arguments.workers, Path(folder))
        else:
            scale(arguments.kind, arguments.trials, arguments.workers, Path(folder))


if __name__ == "__main__":
    main()

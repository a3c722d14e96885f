"""Queries, the comparison and the report on 100,000 trials, from the shell.

    python benchmarks/analysis.py runs/quickstart

The large folder is made of copies of that one's rows, with noise on the scores. Each copy of a ranked configuration
is a configuration of its own, so the share of ranked trials stays as it is.
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import dlstm
from dlstm.analysis.query import named_queries
from dlstm.results.folder import TABLES, batch_name


def enlarge(small: dlstm.Results, large: Path, trials: int) -> None:
    """Make the folder `large`, with enough copies of the rows of `small` for that many trials."""
    shutil.copytree(small.path, large, ignore=shutil.ignore_patterns("*.parquet", "mlflow.db", "artifacts", "study"))
    last_trial = max(small.trials["trial"])
    copies = pl.DataFrame({"copy": range(math.ceil(trials / len(small.trials)))})
    file_name = batch_name(small.folder.last_batch(), merged=True)
    for table in TABLES:
        rows = copies.join(small.table(table), how="cross").with_columns(pl.col("trial") + last_trial * pl.col("copy"))
        if table == "trials":
            noise = pl.Series(np.random.default_rng(0).exponential(0.1, len(rows)))
            factor = pl.when("maximize").then(1 / (1 + noise)).otherwise(1 + noise)
            rows = rows.with_columns(
                pl.col("valid_score", "test_score") * factor, config=pl.concat_str("config", "copy")
            )
        rows.drop("copy").write_parquet(large / table / file_name)
    for file in list((large / "weights").iterdir()):
        for copy in range(1, len(copies)):
            file.with_stem(str(int(file.stem) + last_trial * copy)).hardlink_to(file)


def seconds(*arguments: object) -> float:
    """Return how long a dlstm command takes."""
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "dlstm", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return round(time.perf_counter() - started, 2)


def main() -> None:
    """Print each command's time as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--trials", type=int, default=100_000)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        large = Path(scratch, "large")
        enlarge(dlstm.Results(options.folder), large, options.trials)
        joined = "SELECT family, epoch, avg(train_loss) FROM trials JOIN epochs USING (trial) GROUP BY family, epoch"
        figures = {name: seconds("query", large, name, "--format", "csv") for name in named_queries()}
        figures["a join with epochs"] = seconds("query", large, joined)
        figures |= {command: seconds(command, large) for command in ("compare", "blocks", "report")}
        figures["report MB"] = (large / "report.html").stat().st_size / 1e6
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()

"""Time and peak memory of loading large data, from files that it makes in a temporary folder. Linux only.

python benchmarks/loading.py
"""

import multiprocessing
import pickle
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import dlstm.tasks.table.loading  # noqa: F401 (imported before the clock starts)
from dlstm.runner.api import plan_sweep
from kernel import peak_rise

ROWS, COLUMNS, CHARACTERS = 10_000_000, 10, 100_000_000


def load(task: dict[str, str]) -> tuple[float, int, int]:
    """Seconds, the rise in resident memory, and the bytes that each node's object store then holds."""
    plans, start = [], time.perf_counter()
    peak = peak_rise(lambda: plans.append(plan_sweep({"task": task, "architectures": "stacked"})))
    seconds, buffers = time.perf_counter() - start, []
    pickle.dumps(plans[0].variants[0].data, 5, buffer_callback=buffers.append)
    return seconds, peak, sum(buffer.raw().nbytes for buffer in buffers)


def make_files(folder: Path) -> None:
    generator = np.random.default_rng(0)
    table = pl.DataFrame({f"c{index}": generator.normal(size=ROWS).round(4) for index in range(COLUMNS - 1)})
    table = table.with_columns(
        c1=pl.when(pl.col("c1") < 2).then("c1"),  # with gaps
        sky=pl.when(pl.col("c2") > 0).then(pl.lit("sun")).otherwise(pl.lit("rain")),
    )
    table.write_parquet(folder / "table.parquet")
    table.write_csv(folder / "table.csv")
    table.write_csv(folder / "semicolons.csv", separator=";", decimal_comma=True)
    timed = table.with_columns(time=pl.datetime(2020, 1, 1) + pl.duration(seconds=pl.int_range(ROWS)))
    timed.write_parquet(folder / "timed.parquet")
    timed.reverse().write_csv(folder / "newest-first.csv")
    (folder / "text.txt").write_bytes(generator.integers(96, 123, CHARACTERS, np.uint8).tobytes())


def main() -> None:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        pool.submit(make_files, Path(name)).result()
        for path in sorted(Path(name).iterdir()):
            task, size = {"name": "table", "path": str(path), "target": "c0"}, 4 * ROWS * COLUMNS
            if path.suffix == ".txt":
                task, size = {"name": "masked-lm", "corpus": str(path)}, CHARACTERS
            seconds, peak, shared = pool.submit(load, task).result()
            print(
                f"{path.name:16} {seconds:5.1f} s, peak {peak / size:.2f}x, on each node {shared / size:.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()

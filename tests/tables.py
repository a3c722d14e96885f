"""Made-up tables, for the tests of the table task."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from helpers import variant_of


def hourly(rows, seed=0):
    """y is x two hours later."""
    x = np.random.default_rng(seed).normal(size=rows + 2).round(3)
    times = [datetime(2021, 3, 1) + timedelta(hours=row) for row in range(rows)]
    return pl.DataFrame({"time": times, "x": x[:-2], "y": x[2:]})


def save(path, content):
    """A polars frame as Parquet, or else text or bytes as they are."""
    if isinstance(content, pl.DataFrame):
        content.write_parquet(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load(folder, content, **options):
    return load_path(save(folder / "data", content), **options)


def load_path(path, **options):
    return variant_of({"name": "table", "path": path, "target": "y", **options}).data


def scored_rows(split):
    return [row for start, part in zip(split.starts, split.scored, strict=True) for row in range(*start + part)]

"""Architectures in order of merit."""

import polars as pl

from dlstm.spec.ranking import RANKED_ORIGINS
from dlstm.spec.train import TRAIN_COLUMNS

_SETTINGS = tuple(TRAIN_COLUMNS.values())
_DESCRIPTION = ("variant", "metric", "maximize", "trivial_score", "architecture", "family", "lookahead", "params")


def ranking(trials: pl.DataFrame) -> pl.DataFrame:
    """One row for each listed or finalist configuration, best mean validation score first within each variant.

    Search trials are left out, so that a lucky seed cannot win. A configuration that failed on some seeds
    ranks below those that never did, since the mean of its survivors flatters it.
    """
    ranked = trials.filter(pl.col("origin").is_in(RANKED_ORIGINS))
    summary = ranked.group_by("config").agg(
        pl.col(*_DESCRIPTION, *_SETTINGS, "origin").first(),
        pl.col("valid_score", "test_score", "train_seconds").mean(),
        test_std=pl.col("test_score").std(),
        seeds=pl.len(),
        complete=(pl.col("status") == "complete").sum(),
        first_trial=pl.col("trial").min(),
    )
    return summary.sort(
        pl.col("first_trial").min().over("variant"),
        pl.col("complete") < pl.col("seeds"),
        pl.when("maximize").then(-pl.col("valid_score")).otherwise("valid_score"),
        "params",
        "config",
        nulls_last=True,
    )


def differing_settings(ranked: pl.DataFrame) -> list[str]:
    """The training options that are needed to tell the rows of a ranking apart."""
    return [name for name in _SETTINGS if ranked[name].n_unique() > 1]

"""Architectures in order of merit."""

import polars as pl

from dlstm.analysis.conditions import HAS_SCORE, NEVER_FAILED
from dlstm.analysis.costs import MEASURED, on_one_processor
from dlstm.analysis.intervals import half_width, seed_noise
from dlstm.spec.architecture import FIELD_RULES
from dlstm.spec.ranking import RANKED_ORIGINS
from dlstm.spec.train import TRAIN_COLUMNS

SETTINGS = tuple(TRAIN_COLUMNS.values())
_TASK = ("task", "variant", "metric", "maximize", "trivial_score")
_ROUNDING = 1e-6
DESCRIPTION = (*_TASK, "architecture", *FIELD_RULES, "input_size", "params", "flops", *SETTINGS)

IS_RANKED = pl.col("origin").is_in(RANKED_ORIGINS)
BETTER = pl.when("maximize").then(1).otherwise(-1)  # the sign of a change for the better
SORT_KEY = -BETTER * pl.col("valid_score")


def ranking(trials: pl.DataFrame) -> pl.DataFrame:
    """One row for each listed or finalist configuration, best mean validation score first within each variant.

    Search trials are left out, so that a lucky seed cannot win. A configuration that failed on some seeds
    ranks below those that never did, since the mean of its survivors flatters it.
    """
    summary = (
        on_one_processor(trials.filter(IS_RANKED))
        .group_by("config")
        .agg(
            pl.col(*DESCRIPTION, "origin", "timed_on").first(),
            pl.col("^task_.*$").first(),
            pl.col("valid_score", "test_score", "train_seconds").mean(),
            pl.col(MEASURED).min(),
            valid_sd=pl.col("valid_score").std(),
            test_sd=pl.col("test_score").std(),
            seeds=pl.len(),
            complete=(pl.col("status") == "complete").sum(),
            first_trial=pl.col("trial").min(),
            best_trial=pl.col("trial").sort_by(SORT_KEY, "trial", nulls_last=True).first(),
        )
    )
    for split in "valid", "test":
        score, half = pl.col(f"{split}_score"), half_width([seed_noise(f"{split}_sd", "complete")])
        summary = summary.with_columns((score - half).alias(f"{split}_low"), (score + half).alias(f"{split}_high"))
    return summary.sort(
        pl.col("first_trial").min().over("variant"), ~NEVER_FAILED, SORT_KEY, "params", "config", nulls_last=True
    )


def winners(ranked: pl.DataFrame) -> pl.DataFrame:
    """The first row of each variant that has a score."""
    return ranked.filter(HAS_SCORE).unique("variant", keep="first", maintain_order=True)


def little_learned(ranked: pl.DataFrame) -> list[str]:
    """A warning about one variant's rows, unless one has its whole interval ahead of a constant answer."""
    at_worst = pl.when("maximize").then("test_low").otherwise("test_high").fill_null(pl.col("test_score"))
    beats_trivial = BETTER * (at_worst - pl.col("trivial_score")) > _ROUNDING * pl.col("trivial_score")
    if (ranked := ranked.filter(HAS_SCORE)).is_empty() or ranked.select(beats_trivial.any()).item():
        return []
    return [
        "No network is clearly better than a constant answer, so their order may mean nothing. "
        "Try more epochs, patience or seeds, a smaller batch_size, or other inputs."
    ]


def differing_settings(ranked: pl.DataFrame) -> list[str]:
    """The training options that are needed to tell the rows of a ranking apart."""
    return [name for name in SETTINGS if ranked[name].n_unique() > 1]


def called(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """The `named` rows that have this name, or start with it as a whole part, as with a family's. Or all."""
    wanted, known = name.strip().lower(), pl.col("name").str.to_lowercase()
    matches = (known == wanted) | known.str.starts_with(f"{wanted}-") | known.str.starts_with(f"{wanted} ")
    return rows.filter(matches) if wanted else rows


def named(ranked: pl.DataFrame) -> pl.DataFrame:
    """With `name`: the architecture's, and any training options that tell it from itself in another row."""
    twins = "variant", "architecture"
    parts = (
        pl.when(pl.col(each).n_unique().over(twins) > 1).then(f"{each}=" + pl.col(each).cast(str)) for each in SETTINGS
    )
    return ranked.with_columns(name=pl.concat_str("architecture", *parts, separator=" ", ignore_nulls=True))

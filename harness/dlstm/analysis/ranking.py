"""The ranking of configurations. The summary, `compare`, the report, MLflow and SQL all take it from here.

A ranking is a table with one row for each configuration: an architecture with its training options, on one variant of a
task. The expressions and functions below work on such rows.
"""

from collections.abc import Mapping
from typing import Any, Final, TypeAlias, TypeVar

import polars as pl

from dlstm.analysis.costs import MEASURED, on_one_processor
from dlstm.analysis.intervals import half_width, seed_noise
from dlstm.spec.architecture import FIELD_RULES
from dlstm.spec.fields import whole
from dlstm.spec.ranking import RANKED_ORIGINS
from dlstm.spec.train import TRAIN_COLUMNS
from dlstm.support.errors import SpecError

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
Row: TypeAlias = Mapping[str, Any]

SETTINGS = tuple(TRAIN_COLUMNS.values())  # the columns of the training options
_TASK = ("task", "variant", "metric", "maximize", "trivial_score")
# The columns that are the same for every seed of a configuration.
DESCRIPTION = (*_TASK, "architecture", *FIELD_RULES, "input_size", "params", "flops", *SETTINGS)

IS_RANKED = pl.col("origin").is_in(RANKED_ORIGINS)
HAS_SCORE = pl.col("complete") > 0
NEVER_FAILED = pl.col("complete") == pl.col("seeds")
# Only these rows of a comparison can be on a Pareto front.
IS_USABLE = NEVER_FAILED & pl.col("beats_constant")
DIRECTION = pl.when("maximize").then(1).otherwise(-1)  # the sign of a change for the better
SORT_KEY = -DIRECTION * pl.col("valid_score")  # `spec.ranking.sort_key`, for a whole column

# A configuration that failed on some seeds comes last, since the mean of its other seeds flatters it.
BEST_FIRST = (~NEVER_FAILED, SORT_KEY, pl.col("params"), pl.col("config"))
VARIANT_ORDER = pl.col("first_trial").min().over("variant")  # as in the sweep file

# Under a plateau schedule, a trial that has converged stops by itself. Under any other, its best epoch is an early one.
_WAS_STILL_IMPROVING = (
    pl.when(pl.col("schedule") == "plateau")
    .then(pl.col("epochs") == pl.col("max_epochs"))
    .otherwise(pl.col("best_epoch") > 0.9 * pl.col("max_epochs"))
)

# The streaming engine adds in another order, and a last digit can decide which of two equal scores ranks first.
RANKING_ENGINE: Final = "in-memory"


def ranking(trials: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each listed or finalist configuration, best mean validation score first in each variant.

    Search trials are left out, so that a lucky seed cannot win.
    """
    return lazy_ranking(trials.lazy()).collect(engine=RANKING_ENGINE)


def lazy_ranking(trials: pl.LazyFrame) -> pl.LazyFrame:
    """Return the ranking as a lazy frame, which computes only the columns that a query selects."""
    # A failed trial keeps its row when it is run again, and then only the later row counts.
    was_retried = (pl.col("status") == "failed") & (pl.col("trial") < pl.col("trial").max().over("config", "seed"))
    configurations = (
        on_one_processor(trials.filter(IS_RANKED).filter(~was_retried))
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
    with_intervals = configurations.with_columns(*_interval_ends("valid"), *_interval_ends("test"))
    return with_intervals.sort(VARIANT_ORDER, *BEST_FIRST, nulls_last=True)


def with_rank(ranked: Frame, group: str = "variant") -> Frame:
    """Return the rows with the column `rank`, which counts from 1 within each value of the column `group`."""
    return ranked.with_columns(rank=pl.int_range(1, pl.len() + 1).over(group))


def with_still_improving(ranked: pl.DataFrame, trials: pl.DataFrame) -> pl.DataFrame:
    """Return the ranking with the column `still_improving`: whether most seeds were when their epochs ran out."""
    by_config = trials.group_by("config").agg(still_improving=(_WAS_STILL_IMPROVING.mean() > 0.5).fill_null(False))
    return ranked.join(by_config, "config", "left", maintain_order="left")


def winners(ranked: pl.DataFrame) -> pl.DataFrame:
    """Return the best row of each variant that has a score."""
    return ranked.filter(HAS_SCORE).unique("variant", keep="first", maintain_order=True)


def never_failed(row: Row) -> bool:
    """Return whether every seed of one row has a score."""
    return bool(row["complete"] == row["seeds"])


def checked_max_lookahead(typed: int | str | None) -> int | None:
    """Return the `max_lookahead` that a user gave, as a number."""
    return None if typed is None else whole(0, 10**9)("max_lookahead", typed)


def streaming_within(ranked: pl.DataFrame, max_lookahead: int | None) -> pl.DataFrame:
    """Return the rows that can stream with at most this lookahead, or with None all rows. It refuses to leave none."""
    if max_lookahead is None or ranked.is_empty():
        return ranked
    rows = ranked.filter(pl.col("lookahead") <= max_lookahead)  # a Bi-LSTM's is null
    if rows.is_empty():
        least = ranked["lookahead"].min()
        remedy = "Leave it out, since none can stream." if least is None else f"Use {least!s} or more."
        raise SpecError("max_lookahead", max_lookahead, f"no ranked network can stream with so little. {remedy}")
    return rows


def differing_settings(ranked: pl.DataFrame) -> list[str]:
    """Return the training options that are not the same in all rows."""
    return [setting for setting in SETTINGS if ranked[setting].n_unique() > 1]


def with_names(ranked: pl.DataFrame) -> pl.DataFrame:
    """Return the rows with the column `name`, which is unique within a variant.

    It is the architecture's name. Where an architecture has several rows, the training options in which they differ
    follow, as in `stacked-1x32 learning_rate=0.01`.
    """
    parts = [pl.col("architecture")]
    for setting in SETTINGS:
        differs = pl.col(setting).n_unique().over("variant", "architecture") > 1
        parts.append(pl.when(differs).then(f"{setting}=" + pl.col(setting).cast(str)))
    return ranked.with_columns(name=pl.concat_str(parts, separator=" ", ignore_nulls=True))


def matching_name(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """Return the rows whose `name` is this one, or begins with it as with a family's. An empty name matches all."""
    wanted = name.strip().lower()
    if not wanted:
        return rows
    names = pl.col("name").str.to_lowercase()
    return rows.filter((names == wanted) | names.str.starts_with(f"{wanted}-") | names.str.starts_with(f"{wanted} "))


def _interval_ends(split: str) -> tuple[pl.Expr, pl.Expr]:
    """Return the ends of the 95% interval over seeds, such as `test_low` and `test_high`."""
    score = pl.col(f"{split}_score")
    half = half_width([seed_noise(f"{split}_sd", "complete")])
    return (score - half).alias(f"{split}_low"), (score + half).alias(f"{split}_high")

"""The kinds of cost, and which configurations are worth theirs."""

from typing import NamedTuple

import polars as pl

from dlstm.analysis.conditions import NEVER_FAILED


class Cost(NamedTuple):
    column: str
    words: str
    timed: bool = False


COSTS = {
    "params": Cost("params", "parameters"),
    "flops": Cost("flops", "FLOPs a step"),
    "forward": Cost("forward_us", "forward time (µs a position)", timed=True),
    "training": Cost("training_us", "training time (µs a position)", timed=True),
    "stream": Cost("stream_us", "streamed step (µs)", timed=True),
    "memory": Cost("peak_bytes", "peak memory (bytes)"),
    "wait": Cost("lookahead", "wait (steps)"),
}
MEASURED = [cost.column for cost in COSTS.values() if cost.timed or cost.column == "peak_bytes"]


def on_one_processor(trials: pl.DataFrame) -> pl.DataFrame:
    """Measured costs are kept only from the processor that ran the most configurations of each variant."""
    ran = trials.drop_nulls("forward_us").group_by("variant", "processor").agg(pl.col("config").n_unique())
    commonest = ran.sort("config", "processor").unique("variant", keep="last")
    marked = trials.join(commonest.select("variant", timed_on="processor"), "variant", "left", maintain_order="left")
    return marked.with_columns(pl.when(pl.col("processor") == pl.col("timed_on")).then(pl.col(MEASURED)))


def on_the_front(cost: Cost, group: str) -> pl.Expr:
    """For rows in order of merit: whether each is cheaper than all that are better. That is the Pareto front."""
    paid = pl.col(cost.column).cast(pl.Float64)
    if cost.column in ("lookahead", "stream_us"):  # a Bi-LSTM waits for the end
        paid = pl.when(pl.col("family") == "bidirectional").then(float("inf")).otherwise(paid)
    paid = pl.when(NEVER_FAILED).then(paid)
    cheapest_of_the_better = paid.cum_min().forward_fill().shift().over(group)
    unbeaten = paid.is_not_null() & (paid < cheapest_of_the_better).fill_null(True)
    # Of those with equal scores, only the cheapest.
    return unbeaten & (paid == paid.min().over(group, "valid_score")).fill_null(False)

"""The kinds of cost, and which configurations are worth their cost."""

import math
from itertools import compress
from typing import NamedTuple

import polars as pl

from dlstm.spec.ranking import on_pareto_front

CAN_STREAM = pl.col("family") != "bidirectional"

_TIMING_NOISE = 0.15  # the times of equal networks differ by some percent, and by more on a busy machine


class CostKind(NamedTuple):
    """One way to count what a network costs."""

    column: str  # of a ranking
    label: str  # in sentences and on axes
    timed: bool = False
    streamed: bool = False  # a cost of streaming, which a Bi-LSTM cannot do

    @property
    def noise(self) -> float:
        """The share by which two amounts must differ for one to count as cheaper."""
        return _TIMING_NOISE if self.timed else 0


COSTS = {
    "params": CostKind("params", "parameters"),
    "flops": CostKind("flops", "FLOPs a step"),
    "forward": CostKind("forward_us", "forward time (µs a position)", timed=True),
    "training": CostKind("training_us", "training time (µs a position)", timed=True),
    "stream": CostKind("stream_us", "streamed step (µs)", timed=True, streamed=True),
    "memory": CostKind("peak_bytes", "peak memory (bytes)"),
    "wait": CostKind("lookahead", "lookahead (steps)", streamed=True),
}
# The columns whose values depend on the processor that ran the trial.
MEASURED = [*(cost.column for cost in COSTS.values() if cost.timed), COSTS["memory"].column]


def on_one_processor(trials: pl.LazyFrame) -> pl.LazyFrame:
    """Return the trials with their measured costs made null, but for those of one processor in each variant.

    That is the processor that ran the most configurations. The new column `timed_on` names it.
    """
    counts = trials.drop_nulls("forward_us").group_by("variant", "processor").agg(pl.col("config").n_unique())
    commonest = counts.group_by("variant").agg(timed_on=pl.col("processor").sort_by("config", "processor").last())
    trials = trials.join(commonest, "variant", "left", maintain_order="left")
    return trials.with_columns(pl.when(pl.col("processor") == pl.col("timed_on")).then(pl.col(MEASURED)))


def cost_amount(cost: CostKind) -> pl.Expr:
    """Return each row's cost as a number. It is null if it is unknown, and infinite for streaming a Bi-LSTM."""
    amount = pl.col(cost.column).cast(pl.Float64)
    return pl.when(~CAN_STREAM).then(math.inf).otherwise(amount) if cost.streamed else amount


def pareto_front(ranked: pl.DataFrame, cost: CostKind, group: str) -> list[str]:
    """Return the `config` of each row that no other row of its `group` beats on both score and cost.

    A Bi-LSTM never beats a streaming network, since a user who must stream cannot take it instead. The rows come best
    first within each group. A row whose cost is unknown is never on the front.
    """
    return [*_front(ranked, cost, group), *_front(ranked.filter(CAN_STREAM), cost, group)]


def _front(ranked: pl.DataFrame, cost: CostKind, group: str) -> list[str]:
    rows = ranked.select(group, "config", amount=cost_amount(cost), score_order=pl.col("valid_score").rle_id())
    rows = rows.drop_nulls("amount").sort("score_order", "amount", maintain_order=True)
    front: list[str] = []
    for configs, amounts in rows.group_by(group).agg("config", "amount").drop(group).rows():
        front.extend(compress(configs, on_pareto_front(amounts, cost.noise)))
    return front

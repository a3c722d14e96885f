"""How often the 95% interval of a difference holds the truth, on real trials.

    python benchmarks/intervals.py runs/intervals

It trains three networks with 24 seeds each on four tasks that have large test sets. The truth is a pair's difference
over all of those seeds and test parts. It then draws 3 seeds and 20 parts many times, as one small sweep would have
them, and asks `compare`'s own code for the interval. Each network is also compared with itself on other seeds.
"""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

import dlstm
from dlstm.analysis.differences import Differences
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import ranking, with_names
from dlstm.analysis.sampling import PartScores

DRAWS = 1000
SEEDS_A_DRAW = 3
PARTS_A_DRAW = 20
SWEEP = {
    "task": [
        {"name": "sine", "length": 20, "past": 3, "future": 2, "gamma": 1, "samples": 600, "eval_samples": 500},
        {"name": "reversal", "length": 4, "samples": 600, "eval_samples": 1000},
        {"name": f"{__file__}:Noisy", "classes": [False, True]},
    ],
    "params": 2000,
    "seeds": 24,
    "train": {"epochs": 10, "batch_size": 16, "learning_rate": 0.01},
    "architectures": [{"family": "tapped", "lookahead": [2, 4]}, "bidirectional"],
}


class Noisy(dlstm.Task):
    """A target that is the input two steps ahead, with as much noise again. With `classes` it is only the sign."""

    classes: bool = False

    def load(self, base: Path) -> dlstm.Data:
        """Few training sequences, as a small table has."""
        random = np.random.default_rng(0)

        def split(count: int) -> dlstm.Split:
            x = random.standard_normal((count, 32))
            y = x[:, 2:] + random.standard_normal((count, 30))
            return dlstm.Split.of_arrays(x[:, :-2, None], (y > 0).astype(int) if self.classes else y)

        train = split(100)
        objective = dlstm.Classification(2) if self.classes else dlstm.Regression.standardising(train.targets)
        return dlstm.Data(train, split(20), split(300), objective, features=1)


def drawn_tables(trials: pl.DataFrame, parts: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The trials and parts of many small sweeps, each a variant whose networks share their seeds and their parts."""
    random = np.random.default_rng(0)

    def draw(column: str, values: pl.Series, count: int) -> pl.DataFrame:
        chosen = random.choice(values.unique().sort().to_numpy(), DRAWS * count)
        slots = np.arange(DRAWS * count)
        return pl.DataFrame({"draw": slots // count, f"new_{column}": slots % count, column: chosen})

    rows = trials.join(draw("seed", trials["seed"], SEEDS_A_DRAW), "seed").with_row_index("new_trial")
    drawn_parts = rows.select("trial", "new_trial", "draw").join(draw("part", parts["part"], PARTS_A_DRAW), "draw")
    drawn_parts = drawn_parts.join(parts, ["trial", "part"]).select(
        "positions", "score", trial="new_trial", part="new_part"
    )
    scores = drawn_parts.group_by("trial").agg(test_score=pl.mean("score"))
    rows = rows.drop("test_score").with_columns(
        trial="new_trial",
        seed="new_seed",
        variant=pl.col("draw").cast(str),
        config=pl.concat_str("draw", "architecture", separator=" "),
    )
    return rows.join(scores, "trial"), drawn_parts


def coverage(trials: pl.DataFrame, parts: pl.DataFrame) -> list[dict[str, object]]:
    """For each pair of one task's networks: the share of intervals that hold the truth, and the seeds' correlation."""
    drawn_trials, drawn_parts = drawn_tables(trials, parts)
    ranked = with_names(ranking(drawn_trials))
    part_scores = PartScores.of(drawn_trials, drawn_parts, {})
    counted_twice = part_scores._replace(totals=part_scores.totals.with_columns(seed_part_variance=0.0))
    by_seed = trials.pivot("architecture", index="seed", values="test_score").drop("seed")

    lines = []
    for first, second in combinations(sorted(by_seed.columns), 2):
        truth = (by_seed[first] - by_seed[second]).mean()
        line = {"task": trials["variant"][0], "pair": f"{first}, {second}"}
        for method, scores in {"covered": part_scores, "covered in 0.3.0": counted_twice}.items():
            differences = Differences.of(ranked, scores, Margin())
            rows = differences.from_rows(
                differences.ranked.filter(architecture=first), pl.col("variant") + f" {second}"
            )
            line[method] = ((rows["difference_low"] <= truth) & (truth <= rows["difference_high"])).mean()
        lines.append(line | {"correlation over seeds": by_seed.select(pl.corr(first, second)).item()})
    return lines


def as_two_networks(trials: pl.DataFrame) -> pl.DataFrame:
    """One network's trials as those of two equal networks, each with half of the seeds."""
    half = (pl.col("seed") % 2).replace_strict({0: " (even seeds)", 1: " (odd seeds)"})
    return trials.with_columns(architecture=pl.col("architecture") + half, seed=(pl.col("seed") + 1) // 2)


def main() -> None:
    """Train or resume the sweep, and print the coverage."""
    results = dlstm.sweep(SWEEP, sys.argv[1], workers=1, progress=False)
    parts = results.table("test_parts")
    groups = results.trials.partition_by("variant")
    groups += map(as_two_networks, results.trials.partition_by("config"))
    table = pl.DataFrame([line for trials in groups for line in coverage(trials, parts)])
    with pl.Config(tbl_rows=-1, fmt_str_lengths=60, tbl_width_chars=160, float_precision=3):
        print(table, table.select(pl.col(pl.Float64).mean()), sep="\n")


if __name__ == "__main__":
    main()

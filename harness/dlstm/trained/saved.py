"""Finding a trial's weights and their description."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import safetensors
from torch import Tensor

from dlstm.analysis.ranking import ranking
from dlstm.results.reader import Results
from dlstm.spec.errors import SpecError
from dlstm.spec.fields import fold, whole
from dlstm.spec.ranking import RANKED_ORIGINS, badness
from dlstm.training.description import DESCRIPTION


class Saved(NamedTuple):
    results: Results
    trial: int
    weights: dict[str, Tensor]
    description: dict[str, Any]


def open_trial(folder: Results | str | Path, trial: int | str) -> Saved:
    """`trial` is a number, or "best": the best seed, on validation, of the configuration that ranks first."""
    results = folder if isinstance(folder, Results) else Results(folder)
    number = _best(results.trials) if fold(trial) == "best" else whole(1, 10**9)("trial", trial)
    weights = results.weights(number)
    with safetensors.safe_open(results.folder.weights_file(number), "pt") as file:
        return Saved(results, number, weights, json.loads(file.metadata()[DESCRIPTION]))


def _best(trials: pl.DataFrame) -> int:
    winners = []
    for config in (
        ranking(trials).filter(pl.col("complete") > 0).unique("variant", keep="first", maintain_order=True)["config"]
    ):
        rows = trials.filter(pl.col("origin").is_in(RANKED_ORIGINS), config=config).to_dicts()
        winners.append(min(rows, key=lambda row: badness(row["valid_score"], row["maximize"])))
    if len(winners) != 1:
        each = "; ".join(f"{row['trial']} for {row['variant']}" for row in winners)
        problem = (
            f"each variant of the task has its own. Give a number: {each}." if winners else "no trial is ranked yet."
        )
        raise SpecError("trial", "best", problem)
    return winners[0]["trial"]

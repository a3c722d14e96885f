"""An exhaustive sweep's folder as tables to replay. It needs neither the task nor its data."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import polars as pl

from dlstm.results.reader import Results, architecture_of
from dlstm.search.replay.repeats import Recording, Table
from dlstm.search.space import Space
from dlstm.spec.files import read_section
from dlstm.spec.search import Search
from dlstm.spec.sweep import Sweep
from dlstm.spec.train import TrainOptions
from dlstm.support.errors import DlstmError

_REMEDY = "Run the sweep with --set search.trials=all"


def read_tables(results: Results) -> list[Table]:
    """One for each variant of the task."""
    search = Sweep.parse(read_section(results.path / "sweep.yaml")).search
    searched = results.trials.filter(origin="search")
    if search is None:
        raise DlstmError(f"{results.path} has no search to replay. Add a `search` with `trials: all` to its sweep.")
    if pruned := len(searched.filter(status="pruned")):
        problem = f"{pruned:,} of the trials in {results.path} were pruned, and a replay needs their whole curves."
        raise DlstmError(f"{problem} {_REMEDY} into a new folder.")
    if "train_sequences" not in results.manifest:
        raise DlstmError(f"{results.path} does not say how long an epoch is. {_REMEDY} into it, to add that.")
    scores = pl.col("valid_score").sort_by("epoch").fill_null(math.nan)
    curves = dict(results.epochs.group_by("trial").agg(scores).iter_rows())
    return [
        _table(results, label, search, searched.filter(variant=label).to_dicts(), curves)
        for label in results.manifest["variants"]
    ]


def _table(
    results: Results, label: str, search: Search, rows: list[dict[str, Any]], curves: Mapping[int, list[float]]
) -> Table:
    if not any(row["status"] == "complete" for row in rows):
        raise DlstmError(f"{results.path} has no complete search trial of {label}. {_REMEDY}, to its end.")
    protocol, first = results.manifest["variants"][label], rows[0]
    trains = product(*protocol["train"].values())
    space = Space(
        search,
        protocol["params"],
        [TrainOptions(**dict(zip(protocol["train"], values, strict=True))) for values in trains],
        (first["input_size"], _targets(first)),
    )
    recordings = {}
    for row in rows:
        config = space.config(space.at(row["search_point"]))
        steps = math.ceil(results.manifest["train_sequences"][label] / config.train.batch_size)
        recordings[config] = Recording(row["status"], curves.get(row["trial"], []), steps)
    for each in map(space.config, space.everything()):
        if each not in recordings:
            problem = f"has {len(rows):,} configurations of {label}, but not all: {each.architecture.name} is missing."
            raise DlstmError(f"{results.path} {problem} {_REMEDY}, to its end.")
    return Table(label, first["metric"], first["maximize"], space, recordings)


def _targets(row: Mapping[str, Any]) -> int:
    """The size of the read-out, from its share of the parameters."""
    architecture = architecture_of(row)
    return (row["params"] - architecture.parameter_count(row["input_size"])) // (architecture.output_size + 1)

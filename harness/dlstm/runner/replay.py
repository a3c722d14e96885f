"""`dlstm replay` from the folder to the figures. It needs neither the task nor its data."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from joblib import Parallel, cpu_count, delayed

from dlstm.report.replay_plot import RegretRow, regret_picture
from dlstm.results.reader import Results, architecture_of
from dlstm.search.replay import RecordedSweep, Recording, ReplayedSearch, replay_searches
from dlstm.search.space import MOST_EXHAUSTIVE_POINTS, Space
from dlstm.spec.files import read_section
from dlstm.spec.search import Search, Strategy
from dlstm.spec.sweep import Sweep
from dlstm.spec.train import EARLIER_VALUES, TrainOptions
from dlstm.support.errors import DlstmError
from dlstm.support.files import write_atomically

BASELINE = Strategy("random", "none")


class StrategyComparison(NamedTuple):
    """The replayed searches of each strategy on one variant. The baseline's come first."""

    recorded: RecordedSweep
    percent: float  # a search ended when it found one of this share of best configurations
    searches: Mapping[Strategy, list[ReplayedSearch]]


def read_recorded_sweeps(results: Results) -> list[RecordedSweep]:
    """The exhaustive search of each variant in a folder. Refuses any other folder, and says how to make one."""
    search = Sweep.parse(read_section(results.folder.stored_sweep())).search
    if search is None:
        remedy = "Add a `search` with `trials: all` to its sweep, and run that into a new folder."
        raise DlstmError(f"{results.path} has no search to replay. {remedy}")

    searched = results.trials.filter(origin="search")
    scores = pl.col("valid_score").sort_by("epoch").fill_null(math.nan)
    scores_by_trial = dict(results.epochs.group_by("trial").agg(scores).iter_rows())
    recorded = []
    for label, protocol in results.manifest["variants"].items():
        rows = searched.filter(variant=label).to_dicts()
        if not rows:
            raise DlstmError(f"{results.path} has no search trial of {label}. {_run_all(search)} into it, to its end.")
        space = _space(search, protocol, rows[0])
        _refuse_unfit_folder(results, searched, space)
        recorded.append(_recorded_sweep(results, label, space, rows, scores_by_trial))
    return recorded


def compare_strategies(
    recorded: RecordedSweep, strategies: Iterable[Strategy], repeats: int, percent: float, workers: int | None
) -> StrategyComparison:
    """Replay the baseline and each strategy with the seeds 0 to `repeats` - 1.

    `workers` is the number of processes, by default one for each core. It does not change the result.
    """
    workers = min(workers or cpu_count(), repeats)
    seed_ranges = [range(repeats * worker // workers, repeats * (worker + 1) // workers) for worker in range(workers)]
    searches = {}
    with Parallel(workers) as parallel:
        for strategy in dict.fromkeys([BASELINE, *strategies]):
            parts = parallel(delayed(replay_searches)(recorded, strategy, seeds, percent) for seeds in seed_ranges)
            searches[strategy] = list(chain.from_iterable(parts))
    return StrategyComparison(recorded, percent, searches)


def save_plot(comparisons: Sequence[StrategyComparison], file: Path) -> None:
    """Write the picture in the format that the name ends in. A link at `file` is replaced, and not followed."""
    rows = []
    for recorded, percent, searches in comparisons:
        by_name = {str(strategy): repeats for strategy, repeats in searches.items()}
        rows.append(RegretRow(recorded.label, recorded.metric, percent, recorded.goal(percent), by_name, str(BASELINE)))
    picture = regret_picture(rows, file.suffix.removeprefix(".").lower())
    try:
        write_atomically(file, picture)
    except OSError as error:
        raise DlstmError(f"{file} cannot be written ({error.strerror}). Name another file with --plot.") from None


def _space(search: Search, protocol: Mapping[str, Any], row: Mapping[str, Any]) -> Space:
    """The space that was searched, from a variant's part of the manifest and any of its rows."""
    # The manifest of an earlier release lacks the options that were added since.
    values = {name: [value] for name, value in EARLIER_VALUES.items()} | protocol["train"]
    trains = [TrainOptions.parse(dict(zip(values, each, strict=True))) for each in product(*values.values())]
    return Space(search, protocol["params"], trains, (row["input_size"], _readout_size(row)))


def _readout_size(row: Mapping[str, Any]) -> int:
    """The number of values that the read-out gives, which is the number of its biases."""
    architecture = architecture_of(row)
    readout_params = row["params"] - architecture.parameter_count(row["input_size"])
    if architecture.output_taps == 1:  # format 1 has no taps, and no `flops`
        return readout_params // (architecture.output_size + 1)
    readout_weights = (row["flops"] - architecture.flops(row["input_size"])) // 2
    return readout_params - readout_weights


def _run_all(search: Search) -> str:
    """The start of the advice on how to train every configuration."""
    advice = "Run the sweep with --set search.trials=all"
    if search.options.minutes is not None:
        advice += " --set search.minutes=null"
    return advice


def _refuse_unfit_folder(results: Results, searched: pl.DataFrame, space: Space) -> None:
    search = space.search
    if space.point_count > MOST_EXHAUSTIVE_POINTS:
        problem = f"A replay needs every configuration, and the space of {results.path} is too large for that."
        remedy = f"Narrow it to at most {MOST_EXHAUSTIVE_POINTS:,}. {_run_all(search)} into a new folder."
        raise DlstmError(f"{problem} {remedy}")
    pruned = len(searched.filter(status="pruned"))
    if pruned:
        problem = f"{pruned:,} of the trials in {results.path} were pruned, and a replay needs their whole curves."
        raise DlstmError(f"{problem} {_run_all(search)} into a new folder.")
    if "train_sequences" not in results.manifest:
        problem = f"{results.path} does not say how long an epoch is."
        raise DlstmError(f"{problem} {_run_all(search)} into it, to add that.")


def _recorded_sweep(
    results: Results,
    label: str,
    space: Space,
    rows: Sequence[Mapping[str, Any]],
    scores_by_trial: Mapping[int, list[float]],
) -> RecordedSweep:
    recordings = {}
    for row in rows:
        try:
            config = space.config(space.at(row["search_point"]))
        except LookupError:
            problem = f"Trial {row['trial']} is not in the space that {results.folder.stored_sweep()} describes."
            raise DlstmError(f"{problem} Undo the changes to that file.") from None
        steps_per_epoch = math.ceil(results.manifest["train_sequences"][label] / config.train.batch_size)
        recordings[config] = Recording(row["status"], scores_by_trial.get(row["trial"], []), steps_per_epoch)

    remedy = f"{_run_all(space.search)} into it, to its end."
    for candidate in space.all_candidates():
        config = space.config(candidate)
        if config not in recordings:
            count = f"has {len(rows):,} configurations of {label}, but not all"
            raise DlstmError(f"{results.path} {count}: {config.architecture.name} is missing. {remedy}")
    if not any(row["status"] == "complete" for row in rows):
        problem = f"Every search trial of {label} in {results.path} diverged or failed; the column `error` says why."
        raise DlstmError(f"{problem} Mend that, and run the sweep into a new folder.")
    return RecordedSweep(label, rows[0]["metric"], rows[0]["maximize"], space, recordings)

"""The rows that a finished trial adds to the results tables. docs/results.md says what each column means."""

from datetime import datetime

from dlstm.results.folder import DETAILS
from dlstm.results.writer import Row
from dlstm.runner.variant import Variant
from dlstm.spec.records import TrialResult, TrialSpec
from dlstm.spec.train import TRAIN_COLUMNS


def task_columns(variant: Variant) -> Row:
    """The `task_<option>` columns. In a resumed folder they repeat those of the variant's earlier rows."""
    values = variant.options if variant.recorded_options is None else variant.recorded_options
    return {f"task_{option}": values.get(option) for option in variant.options}


def trial_row(
    variant: Variant, spec: TrialSpec, result: TrialResult, started_at: datetime, search_point: str | None
) -> Row:
    """The trial's row of the `trials` table."""
    architecture, train = spec.config
    best = result.best
    return {
        "trial": spec.trial,
        "seed": spec.seed,
        "config": variant.config_id(spec.config),
        "origin": spec.origin,
        "status": result.status,
        "error": result.error,
        "task": variant.name,
        "variant": variant.label,
        "architecture": architecture.name,
        **vars(architecture),
        "input_size": variant.data.features,
        "params": variant.params(architecture),
        "flops": variant.flops(architecture),
        **{column: getattr(train, option) for option, column in TRAIN_COLUMNS.items()},
        "metric": variant.data.metric.name,
        "maximize": variant.data.metric.maximize,
        "trivial_score": variant.trivial_score,
        "valid_score": best.valid_score if best else None,
        "test_score": result.test_score,
        "valid_loss": best.valid_loss if best else None,
        "best_epoch": best.epoch if best else None,
        "epochs": len(result.epochs),
        "train_seconds": sum((epoch.seconds for epoch in result.epochs), 0.0),
        **(result.cost._asdict() if result.cost else {}),
        "started_at": started_at,
        "backend": result.backend,
        "device": result.device,
        "processor": result.processor,
        "search_point": search_point,
        **task_columns(variant),
    }


def detail_rows(spec: TrialSpec, result: TrialResult) -> dict[str, list[Row]]:
    """The trial's rows of each other table. They are the result's list of that table's name."""
    return {table: [{"trial": spec.trial, **each._asdict()} for each in getattr(result, table)] for table in DETAILS}

"""Between a trial and its rows."""

from datetime import datetime

from dlstm.results.folder import DETAILS
from dlstm.results.writer import Row
from dlstm.runner.plan import Variant
from dlstm.spec.records import TrialResult, TrialSpec
from dlstm.spec.train import TRAIN_COLUMNS


def task_columns(variant: Variant) -> Row:
    return {f"task_{option}": value for option, value in variant.options.items()}


def trial_row(
    variant: Variant, job: TrialSpec, outcome: TrialResult, started_at: datetime, search_point: str | None
) -> Row:
    (architecture, train), best, objective = job.config, outcome.best, variant.data.objective
    return {
        "trial": job.trial,
        "seed": job.seed,
        "config": variant.config_id(job.config),
        "origin": job.origin,
        "status": outcome.status,
        "error": outcome.error,
        "task": variant.name,
        "variant": variant.label,
        "architecture": architecture.name,
        **vars(architecture),
        "input_size": variant.data.features,
        "params": variant.params(architecture),
        "flops": variant.flops(architecture),
        **{column: getattr(train, option) for option, column in TRAIN_COLUMNS.items()},
        "metric": objective.metric,
        "maximize": objective.maximize,
        "trivial_score": variant.trivial_score,
        "valid_score": best and best.valid_score,
        "test_score": outcome.test_score,
        "valid_loss": best and best.valid_loss,
        "best_epoch": best and best.epoch,
        "epochs": len(outcome.epochs),
        "train_seconds": sum((epoch.seconds for epoch in outcome.epochs), 0.0),
        **(outcome.cost._asdict() if outcome.cost else {}),
        "started_at": started_at,
        "backend": outcome.backend,
        "device": outcome.device,
        "processor": outcome.processor,
        "search_point": search_point,
        **task_columns(variant),
    }


def detail_rows(job: TrialSpec, outcome: TrialResult) -> dict[str, list[Row]]:
    """Each of the other tables is the outcome's list of that name."""
    return {table: [{"trial": job.trial, **each._asdict()} for each in getattr(outcome, table)] for table in DETAILS}

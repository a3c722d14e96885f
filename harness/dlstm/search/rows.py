"""Between a trial and its row of the `trials` table."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from dlstm.results.reader import architecture_of
from dlstm.results.writer import Row
from dlstm.search.plan import Variant
from dlstm.spec.train import TRAIN_COLUMNS, TrainOptions
from dlstm.training.records import Config, Job, Outcome


def task_columns(variant: Variant) -> Row:
    return {f"task_{option}": value for option, value in variant.options.items()}


def trial_row(variant: Variant, job: Job, outcome: Outcome, started_at: datetime, search_point: str | None) -> Row:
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
        "started_at": started_at,
        "backend": outcome.backend,
        "device": outcome.device,
        "search_point": search_point,
        **task_columns(variant),
    }


def config_of(row: Mapping[str, Any]) -> Config:
    train = TrainOptions(**{option: row[column] for option, column in TRAIN_COLUMNS.items()})
    return Config(architecture_of(row), train)

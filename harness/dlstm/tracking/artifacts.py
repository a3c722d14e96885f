"""What the mirror adds once a sweep has ended: a view of the table, heat maps of blocks, and each winner as a model."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import polars as pl
from mlflow.entities import LoggedModelOutput

from dlstm.analysis.evidence import HAS_EXTRAS
from dlstm.analysis.ranking import HAS_SCORE, IS_RANKED, ranking, winners
from dlstm.support.errors import DlstmError
from dlstm.support.files import leads_out_of, write_atomically
from dlstm.tracking.mirror import Mirror
from dlstm.tracking.store import VIEW, rename_remedy
from dlstm.trained import dlstm_pyfunc
from dlstm.trained.exporting import standalone_files

_MAPS_PER_VARIANT = 5
_MOST_MAPS = 30
_HEAT_MAPS_TAG = "dlstm.blocks_drawn"  # how many seeds a configuration's heat maps show
_MODEL_TAG = "dlstm.model"  # the trial whose model a configuration has


def add_artifacts(mirror: Mirror) -> None:
    """Add or update the view, the heat maps and the models. Call it once the mirror has caught up."""
    trials = mirror.results.trials.filter(IS_RANKED)
    ranked = ranking(trials).filter(HAS_SCORE)
    _save_view(mirror, ranked)
    if mirror.takes_artifacts:
        _add_models(mirror, ranked)
        _add_heat_maps(mirror, ranked, trials)


def _save_view(mirror: Mirror, ranked: pl.DataFrame) -> None:
    """Choose the columns of MLflow's table, which starts with none. It stays unsorted, since sorting undoes nesting."""
    metrics = ["valid_score", "test_score", "test_low", "test_high", "forward_us"]
    params = ["family", "lookahead", "params"]
    if ranked["variant"].n_unique() > 1:
        params.insert(0, "variant")
    view = {"selectedColumns": [*(f"metrics.`{name}`" for name in metrics), *(f"params.`{name}`" for name in params)]}
    mirror.client.set_experiment_tag(mirror.experiment, f"mlflow.sharedViewState.{VIEW}", json.dumps(view))


def _add_models(mirror: Mirror, ranked: pl.DataFrame) -> None:
    for row in winners(ranked).to_dicts():
        run = mirror.run_of(row["config"])
        trial = row["best_trial"]
        if run is None or not mirror.results.has_weights(trial) or _has_tag(mirror, run, _MODEL_TAG, trial):
            continue
        description = mirror.results.description(trial)
        try:
            files = standalone_files(description)
        except DlstmError:  # it cannot be exported, as when its objective is a user's own
            continue
        _log_model(mirror, run, row, files)
        mirror.client.set_tag(run, _MODEL_TAG, trial)


def _add_heat_maps(mirror: Mirror, ranked: pl.DataFrame, trials: pl.DataFrame) -> None:
    with_places = ranked.filter(HAS_EXTRAS).with_columns(place=pl.int_range(pl.len()).over("variant"))
    best = with_places.filter(pl.col("place") < _MAPS_PER_VARIANT).sort("place", maintain_order=True).head(_MOST_MAPS)
    blocks = mirror.results.blocks.join(trials.join(best, "config", "semi").select("trial", "config"), "trial")
    for row in best.to_dicts():
        run = mirror.run_of(row["config"])
        own_blocks = blocks.filter(config=row["config"])
        if run is None or own_blocks.is_empty() or _has_tag(mirror, run, _HEAT_MAPS_TAG, row["complete"]):
            continue
        _log_heat_maps(mirror, run, own_blocks)
        mirror.client.set_tag(run, _HEAT_MAPS_TAG, row["complete"])


def _has_tag(mirror: Mirror, run: str, tag: str, value: object) -> bool:
    return mirror.client.get_run(run).data.tags.get(tag) == str(value)


def _log_heat_maps(mirror: Mirror, run: str, blocks: pl.DataFrame) -> None:
    from dlstm.report.block_plots import block_maps  # matplotlib is slow to import
    from dlstm.report.canvas import rendered, styled

    means = blocks.group_by("source", "target").agg(pl.col("rms", "ablation").mean())
    with TemporaryDirectory() as scratch, styled():
        Path(scratch, "blocks.png").write_bytes(rendered(block_maps(means), "png"))
        if mirror.has_own_store:
            _copy_into_folder(mirror, Path(scratch), Path(run))
        else:
            mirror.client.log_artifacts(run, scratch)


def _log_model(mirror: Mirror, run: str, row: Mapping[str, Any], files: Mapping[str, str]) -> None:
    """Log the exported model, which needs no dlstm. MLflow's own PyTorch flavour would freeze the sequence's length."""
    client = mirror.client
    trial = row["best_trial"]
    with TemporaryDirectory() as scratch:
        exported = Path(scratch, "exported")
        exported.mkdir()
        for name, text in files.items():
            (exported / name).write_text(text, encoding="utf-8")
        shutil.copyfile(mirror.results.folder.weights_file(trial), exported / dlstm_pyfunc.WEIGHTS)
        saved = Path(scratch, "model")
        mlflow.pyfunc.save_model(
            str(saved),
            loader_module="dlstm_pyfunc",
            data_path=str(exported),
            code_paths=[dlstm_pyfunc.__file__],
            pip_requirements=["torch", "safetensors"],
        )
        params = {"architecture": row["architecture"], "variant": row["variant"], "trial": str(trial)}
        model = client.create_logged_model(mirror.experiment, "winner", run, params=params).model_id
        if mirror.has_own_store:
            _copy_into_folder(mirror, saved, Path("models", model))
        else:
            client.log_model_artifacts(model, str(saved))
    client.finalize_logged_model(model, "READY")
    client.log_outputs(run, [LoggedModelOutput(model, row["complete"])])


def _copy_into_folder(mirror: Mirror, source: Path, owner: Path) -> None:
    """Copy the files below `source` to the artifacts of `owner`, a run or a model, in the results folder.

    MLflow's client would write wherever the store says, and the store may be someone else's.
    """
    folder = mirror.results.folder
    for file in source.rglob("*"):
        if not file.is_file():
            continue
        target = folder.artifacts / owner / "artifacts" / file.relative_to(source)
        if leads_out_of(folder.artifacts, target):
            raise DlstmError(f"{folder.mlflow_store} names a place outside {folder.artifacts}. {rename_remedy(folder)}")
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, file.read_bytes())

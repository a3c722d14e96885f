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

from dlstm.analysis.conditions import HAS_SCORE
from dlstm.analysis.evidence import HAS_EXTRAS
from dlstm.analysis.ranking import IS_RANKED, ranking, winners
from dlstm.tracking.mirror import Mirror
from dlstm.tracking.store import VIEW
from dlstm.trained import dlstm_pyfunc
from dlstm.trained.exporting import standalone_files

_MAPS_A_VARIANT = 5
_MOST_MAPS = 30
_DRAWN, _MODEL = "dlstm.blocks_drawn", "dlstm.model"


def add_artifacts(mirror: Mirror) -> None:
    trials = mirror.results.trials.filter(IS_RANKED)
    ranked = ranking(trials).filter(HAS_SCORE)
    _save_view(mirror, ranked)
    for row in winners(ranked).to_dicts():
        run, trial = mirror.run_of(row["config"]), row["best_trial"]
        if run and mirror.results.has_weights(trial) and _stale(mirror, run, _MODEL, trial):
            _log_model(mirror, run, row)
            mirror.client.set_tag(run, _MODEL, trial)
    mapped = ranked.filter(HAS_EXTRAS).with_columns(place=pl.int_range(pl.len()).over("variant"))
    mapped = mapped.filter(pl.col("place") < _MAPS_A_VARIANT).sort("place", maintain_order=True).head(_MOST_MAPS)
    blocks = mirror.results.blocks.join(trials.join(mapped, "config", "semi").select("trial", "config"), "trial")
    for row in mapped.to_dicts():
        if (run := mirror.run_of(row["config"])) and _stale(mirror, run, _DRAWN, row["complete"]):
            _log_heat_maps(mirror, run, blocks.filter(config=row["config"]))
            mirror.client.set_tag(run, _DRAWN, row["complete"])


def _save_view(mirror: Mirror, ranked: pl.DataFrame) -> None:
    """MLflow's table starts without any metric or parameter. It stays unsorted, since sorting undoes the nesting."""
    metrics = "valid_score", "test_score", "test_low", "test_high", "forward_us"
    params = ["variant"] * (ranked["variant"].n_unique() > 1) + ["family", "lookahead", "params"]
    view = {"selectedColumns": [*(f"metrics.`{name}`" for name in metrics), *(f"params.`{name}`" for name in params)]}
    mirror.client.set_experiment_tag(mirror.experiment, f"mlflow.sharedViewState.{VIEW}", json.dumps(view))


def _stale(mirror: Mirror, run: str, tag: str, value: object) -> bool:
    return mirror.client.get_run(run).data.tags.get(tag) != str(value)


def _log_heat_maps(mirror: Mirror, run: str, blocks: pl.DataFrame) -> None:
    from dlstm.report.block_plots import block_maps  # matplotlib is slow to import
    from dlstm.report.canvas import rendered, styled

    means = blocks.group_by("source", "target").agg(pl.col("rms", "ablation").mean())
    with TemporaryDirectory() as folder, styled():
        (image := Path(folder, "blocks.png")).write_bytes(rendered(block_maps(means), "png"))
        mirror.client.log_artifact(run, str(image))


def _log_model(mirror: Mirror, run: str, row: Mapping[str, Any]) -> None:
    """As the exported model, which needs no dlstm. MLflow's own PyTorch flavour would freeze the sequence's length."""
    results, client, trial = mirror.results, mirror.client, row["best_trial"]
    with TemporaryDirectory() as folder:
        (data := Path(folder, "exported")).mkdir()
        for name, text in standalone_files(results.description(trial)).items():
            (data / name).write_text(text, encoding="utf-8")
        shutil.copyfile(results.folder.weights_file(trial), data / dlstm_pyfunc.WEIGHTS)
        mlflow.pyfunc.save_model(
            saved := str(Path(folder, "model")),
            loader_module="dlstm_pyfunc",
            data_path=str(data),
            code_paths=[dlstm_pyfunc.__file__],
            pip_requirements=["torch", "safetensors"],
        )
        described = {"architecture": row["architecture"], "variant": row["variant"], "trial": str(trial)}
        model = client.create_logged_model(mirror.experiment, "winner", run, params=described).model_id
        client.log_model_artifacts(model, saved)
    client.finalize_logged_model(model, "READY")
    client.log_outputs(run, [LoggedModelOutput(model, row["complete"])])

"""What the mirror puts into MLflow, on small folders of real trials."""

import shutil

import pytest

import dlstm
from dlstm.results.repair import repair
from dlstm.runner.api import plan_sweep
from dlstm.tracking.artifacts import add_artifacts
from dlstm.tracking.mirror import Mirror
from helpers import FOLDERS, TINY_SINE, table_text, train_here
from results.samples import unmerged_copy

pytestmark = pytest.mark.slow

SWEEP = {
    "task": TINY_SINE,
    "params": 500,
    "seeds": 2,
    "train": {"epochs": 2},
    "architectures": ["bidirectional", "gated-feedback", {"family": "unconstrained", "delay": [0, 1]}],
    "search": {"trials": 10, "finalists": 1, "layers": [2, 3], "lookahead": [0, 1]},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return train_here(plan_sweep(SWEEP), tmp_path_factory.mktemp("mirror") / "<script>$x^$ é")


def mirrored(results, uri=None):
    (mirror := Mirror(results, uri)).catch_up()
    add_artifacts(mirror)
    return mirror, mirror.client.search_runs([mirror.experiment])


def test_mlflow_nests_seeds_and_both_ways_of_writing_agree(results, tmp_path):
    copy = dlstm.Results(shutil.copytree(results.path, tmp_path / "copy"))
    seen = []
    for uri in None, None, f"sqlite:///{tmp_path}/other.db":
        mirror, runs = mirrored(copy, uri)
        names = {run.info.run_id: run.info.run_name for run in runs}
        seen.append(
            {
                run.info.run_name: (
                    *(run.info.status, run.info.start_time, run.info.end_time, run.data.params, run.data.metrics),
                    run.data.tags | {"mlflow.parentRunId": names.get(run.data.tags.get("mlflow.parentRunId"))},
                    run.info.artifact_uri.replace(run.info.run_id, "RUN"),
                    [
                        (p.step, p.value, p.timestamp)
                        for p in mirror.client.get_metric_history(run.info.run_id, "train_loss")
                    ],
                    [each.path for each in mirror.client.list_artifacts(run.info.run_id)],
                )
                for run in runs
            }
        )
        assert len(runs) == len(copy.trials) + 5 + 1
        assert len(mirror.client.search_logged_models([mirror.experiment])) == 1
    assert seen[0] == seen[1] == seen[2]

    for row in dlstm.compare(copy).table.to_dicts():
        [parent] = [run for run in runs if run.info.run_name == row["architecture"]]
        seeds = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
        assert sorted(run.data.params.pop("seed") for run in seeds) == ["1", "2"]
        assert seeds[0].data.params == parent.data.params
        for name in "test_score", "test_low", "test_high":
            assert parent.data.metrics[name] == pytest.approx(row[name])
        images = [each.path for each in mirror.client.list_artifacts(parent.info.run_id)]
        assert row["family"] != "gated-feedback" or images == ["blocks.png"]


def test_means_follow_new_seeds_and_the_winner_loads_after_a_move(tmp_path, monkeypatch):
    import mlflow
    import pandas

    (table := tmp_path / "table.csv").write_text(table_text(300))
    sweep = {"task": {"name": "table", "path": table, "target": "y"}, "params": 500, "train": {"epochs": 1}}
    sweep["architectures"] = ["skip"]
    mirror, _ = mirrored(train_here(plan_sweep(sweep | {"seeds": 1}), tmp_path / "first"))
    scores = train_here(plan_sweep(sweep), tmp_path / "first").trials["test_score"]
    mirror.catch_up()
    add_artifacts(mirror)
    moved = dlstm.Results((tmp_path / "first").rename(tmp_path / "my résumé [1]? 100%"))
    mirror, runs = mirrored(moved)
    [parent] = [run for run in runs if "seeds" in run.data.metrics]
    assert (parent.data.metrics["seeds"], parent.data.metrics["test_score"]) == (3, pytest.approx(scores.mean()))

    monkeypatch.setenv("MLFLOW_TRACKING_URI", mirror.client.tracking_uri)
    assert mlflow.artifacts.load_image(f"{parent.info.artifact_uri}/blocks.png").width > 300
    answers = mlflow.pyfunc.load_model(f"runs:/{parent.info.run_id}/winner").predict(pandas.read_csv(table))
    assert answers == pytest.approx(dlstm.predict(moved, "best", table).answers, rel=1e-5)
    assert not (tmp_path / "first").exists()


def test_tables_without_their_weights_are_still_mirrored(tmp_path):
    bare = shutil.copytree(FOLDERS / "format-2", tmp_path / "bare", ignore=shutil.ignore_patterns("weights"))
    mirror, runs = mirrored(dlstm.Results(bare))
    assert sum("dlstm.trial" in run.data.tags for run in runs) == 4
    assert not mirror.client.search_logged_models([mirror.experiment])


def test_a_winner_that_cannot_be_exported_is_skipped(tmp_path, monkeypatch):
    def refusing(_):
        raise dlstm.DlstmError("It has a user's own objective.")

    monkeypatch.setattr("dlstm.tracking.artifacts.standalone_files", refusing)
    results = dlstm.Results(shutil.copytree(FOLDERS / "format-2", tmp_path / "out"))
    mirror, _ = mirrored(results)
    assert not mirror.client.search_logged_models([mirror.experiment])
    assert list(results.path.glob("artifacts/*/artifacts/blocks.png"))


def test_the_runs_of_trials_that_a_repair_set_aside_are_replaced(tmp_path):
    folder = unmerged_copy(2, tmp_path / "out")
    mirror, before = mirrored(dlstm.Results(folder))
    [noted] = [run.info.run_id for run in before if run.data.tags.get("dlstm.trial") == "1"]
    mirror.client.set_tag(noted, "mlflow.note.content", "mine")
    for name in "trials/00000002", "blocks/00000003", "epochs/00000004":
        (folder / f"{name}.parquet").unlink()
    repair(folder)
    _, left = mirrored(dlstm.Results(folder))
    assert sorted(run.info.run_name for run in left) == ["feedback-2x2-d3 #1", "search: sine"]

    results = train_here(plan_sweep(folder / "sweep.yaml", ["train.monitor=score"]), folder)
    mirror, runs = mirrored(results)
    scores = {run.data.tags.get("dlstm.trial"): run.data.metrics.get("valid_score") for run in runs}
    assert len(runs) == len(before)
    assert [scores[str(trial)] for trial in (1, 2, 3, 4)] == results.trials["valid_score"].to_list()
    assert mirror.client.get_run(noted).data.tags["mlflow.note.content"] == "mine"

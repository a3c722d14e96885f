"""Whole sweeps, with real Ray and a real MLflow store."""

import contextlib
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import urllib.request
from collections import Counter

import polars as pl
import psutil
import pytest
import torch

import dlstm
from dlstm.tracking.mirror_process import MirrorProcess
from dlstm.tracking.store import local_uri
from helpers import DLSTM, TINY_SINE, command, finish, trial_of
from processes import alive, save, wait_for

pytestmark = pytest.mark.slow

SWEEP = {
    "task": TINY_SINE | {"future": [0, 2]},
    "params": 600,
    "seeds": 2,
    "train": {"epochs": 5},
    "architectures": ["bidirectional", {"family": "skip", "lookahead": [0, 2]}],
    "search": {"trials": 14, "finalists": 1, "layers": [2, 3], "delay": {"min": 0, "max": 4}},
}


def runs_in(results, uri=None):
    from mlflow import MlflowClient

    client = MlflowClient(uri or local_uri(results.folder))
    runs = client.search_runs([client.get_experiment_by_name(results.manifest["name"]).experiment_id])
    return client, [run for run in runs if "dlstm.trial" in run.data.tags]  # and not their parents


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    out = folder / "my résumé [1]? 100%"
    run = command("sweep", save(folder / "sweep.yaml", SWEEP), "--out", out, cwd=folder)
    assert {path.name for path in folder.iterdir()} == {"sweep.yaml", out.name}
    return dlstm.Results(out), run


@pytest.fixture
def copied(swept, tmp_path):
    return dlstm.Results(shutil.copytree(swept[0].path, tmp_path / "moved"))


def test_the_tables(swept):
    trials, epochs, blocks = swept[0].trials, swept[0].epochs, swept[0].blocks
    for variant in trials.partition_by("task_future"):
        assert Counter(variant["origin"]) == {"listed": 6, "search": 14, "finalist": 2}
    assert set(trials["status"]) == {"complete", "pruned"}
    assert set(trials["backend"]) == {"numba"}
    assert trials["lookahead"].min() == 0
    assert not trials.select("config", "seed").is_duplicated().any()

    curves = epochs.group_by("trial").agg(least=pl.col("valid_score").min(), run=pl.len())
    joined = trials.join(curves, on="trial", validate="1:1")
    assert joined.select("valid_score", "epochs").rows() == joined.select("least", "run").rows()
    counts = Counter(blocks["trial"])
    for row in trials.iter_rows(named=True):
        assert counts[row["trial"]] == len(re.findall("[xg]", row["pattern"] or ""))
        assert swept[0].folder.weights_file(row["trial"]).exists() == (row["origin"] != "search")
    measured = blocks.join(trials, on="trial")
    assert (measured["ablation"].is_null() == (measured["origin"] == "search")).all()


def test_a_row_is_what_its_configuration_scores_anywhere(swept):
    row = swept[0].trials.filter(task_future=2, origin="listed", family="skip", lookahead=2, seed=2).row(0, named=True)
    architecture = {"family": "skip", "lookahead": 2, "width": row["width"]}
    trial = trial_of(TINY_SINE | {"future": 2}, architecture, seed=2, epochs=5)
    assert finish(trial).test_score == row["test_score"]
    x = torch.randn(1, 4, 1)
    assert torch.equal(swept[0].network(row["trial"])(x), trial.model.network(x))


def test_each_trial_is_an_mlflow_run(swept):
    client, runs = runs_in(swept[0])
    by_trial = {int(run.data.tags["dlstm.trial"]): run for run in runs}
    assert len(runs) == len(by_trial) == len(swept[0].trials)
    for row in swept[0].trials.iter_rows(named=True):
        run = by_trial[row["trial"]]
        assert run.info.status == {"complete": "FINISHED", "pruned": "KILLED"}[row["status"]]
        assert (run.data.params["delay"], run.data.params["task_future"]) == (
            str(row["delay"]),
            str(row["task_future"]),
        )
        assert (run.data.metrics["valid_score"], run.data.metrics.get("test_score")) == (
            row["valid_score"],
            row["test_score"],
        )
    curve = sorted((point.step, point.value) for point in client.get_metric_history(run.info.run_id, "train_loss"))
    assert curve == swept[0].epochs.filter(trial=row["trial"]).select("epoch", "train_loss").rows()


def test_progress_goes_to_standard_error_and_the_suggested_queries_work(swept):
    _, run = swept
    assert re.search(r"\[44/44\] .* best .* left", run.stderr)
    assert "\x1b" not in run.stderr + run.stdout
    assert run.stdout.count("lower is better") == 2
    suggested = [shlex.split(line)[1:] for line in run.stdout.splitlines() if line.strip().startswith("dlstm query")]
    assert suggested
    for arguments in suggested:
        assert len(command(*arguments).stdout.splitlines()) > 3


def test_query_formats(swept):
    path, sql = swept[0].path, "SELECT trial, pattern, valid_score FROM trials ORDER BY trial"
    want = swept[0].trials.select("trial", "pattern", "valid_score")
    assert json.loads(command("query", path, sql, "--format", "json").stdout) == want.to_dicts()
    assert pl.read_csv(io.StringIO(command("query", path, sql, "--format", "csv").stdout)).equals(want)
    assert pl.read_parquet(subprocess.check_output([*DLSTM, "query", path, sql, "--format", "parquet"])).equals(want)
    assert len(command("query", path, sql).stdout.splitlines()) == len(want) + 2
    assert command("query", path, "SELECT '=1+1' AS a, -1 AS b", "--format", "csv").stdout == "a,b\n'=1+1,-1\n"
    assert "nothing" in command("query", path, "SELECT nothing FROM trials", status=2).stderr
    assert "not a results folder" in command("query", path.parent, sql, status=1).stderr


@pytest.mark.parametrize("arguments", [["--help"], ["query", ".", "SELECT count(*) FROM trials"]])
def test_light_commands_import_neither_torch_nor_ray(swept, arguments):
    imports = command(*arguments, cwd=swept[0].path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert " argparse" in imports
    assert not re.search(r"\| +(torch|ray|mlflow|optuna)$", imports, re.MULTILINE)


def test_a_moved_sweep_is_extended_from_python(swept, copied):
    more = SWEEP | {"seeds": 3, "search": SWEEP["search"] | {"trials": 16}}
    trials = dlstm.sweep(more, copied.path, workers=1, progress=False).trials
    assert "RAY_AUTH_TOKEN" not in os.environ
    assert trials.head(44).equals(swept[0].trials)
    assert Counter(trials.filter(pl.col("origin") != "finalist")["origin"]) == {"listed": 18, "search": 32}
    assert not trials.select("config", "seed").is_duplicated().any()
    assert len(runs_in(copied)[1]) == len(trials)
    assert dlstm.sweep(more, copied.path, progress=False).trials.equals(trials)


@pytest.mark.parametrize("setting", ["task.gamma=2", "train.epochs=6", "params=700", "search.layers=2"])
def test_a_change_that_would_mix_results_is_refused(copied, setting):
    with pytest.raises(dlstm.SpecError, match=f"{setting.replace('=', ' = ')}.*Use a new folder"):
        dlstm.sweep(SWEEP, copied.path, settings=[setting])
    assert len(copied.trials) == 44


def test_a_dry_run_refuses_what_the_folder_would(swept):
    arguments = swept[0].path / "sweep.yaml", "--out", swept[0].path, "--dry-run", "--set", "train.epochs=6"
    assert "Use a new folder" in command("sweep", *arguments, status=2).stderr


def test_the_bare_command_and_its_version():
    assert "Start with: dlstm sweep" in command().stdout
    assert re.fullmatch(r"dlstm \d+\.\d+\.\d+\n", command("--version").stdout)


def test_sync_fills_another_store_and_is_harmless_twice(swept, tmp_path):
    uri = f"sqlite:///{tmp_path}/other.db"
    for _ in range(2):
        command("sync", swept[0].path, "--tracking-uri", uri, cwd=tmp_path)
        assert len(runs_in(swept[0], uri)[1]) == 44


def test_sync_does_not_wait_for_a_running_sweep(copied):
    for lock in copied.path.glob(".mirror*"):
        lock.unlink()
    with MirrorProcess(copied.path, None):
        wait_for(lambda: list(copied.path.glob(".mirror*")))
        assert "running sweep" in command("sync", copied.path).stdout


def test_the_ui_serves_on_loopback_and_ends_with_its_command(copied):
    with subprocess.Popen([*DLSTM, "ui", copied.path], stdout=subprocess.PIPE, text=True) as ui:
        try:
            address = ui.stdout.readline().partition("/#")[0]
            servers = psutil.Process(ui.pid).children(recursive=True)
            assert {c.laddr.ip for each in servers for c in each.net_connections() if c.status == "LISTEN"} == {
                "127.0.0.1"
            }
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            answer = json.load(direct.open(f"{address}/api/2.0/mlflow/experiments/search?max_results=9"))
            assert copied.manifest["name"] in [experiment["name"] for experiment in answer["experiments"]]
        finally:
            ui.terminate()
    wait_for(lambda: not alive(servers), 15)


def test_a_dry_run_and_a_mistake_write_nothing(tmp_path):
    spec, out = save(tmp_path / "sweep.yaml", SWEEP), tmp_path / "out"
    listing = command("sweep", spec, "--out", out, "--dry-run").stdout
    assert all(part in listing for part in ("sine future=2", "skip-3x", "delay: 0 to 4", "At most 44 trials"))
    refusal = command("sweep", spec, "--out", out, "--set", "train.epoch=3", status=2)
    assert (refusal.stdout, refusal.stderr.count("\n")) == ("", 1)
    assert not out.exists()


def test_a_terminal_gets_a_live_display(tmp_path):
    spec = save(tmp_path / "s.yaml", {"task": TINY_SINE, "train": {"epochs": 60}, "architectures": ["skip"]})
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        [*DLSTM, "sweep", spec], stderr=terminal, stdout=subprocess.DEVNULL, env=environment, cwd=tmp_path
    ):
        os.close(terminal)
        drawn = b""
        with contextlib.suppress(OSError):  # how a closed terminal ends
            while more := os.read(screen, 65536):
                drawn += more
    os.close(screen)
    assert all(part in drawn for part in (b"\x1b[", b"best so far", b"3/3 trials", b" left"))
    assert len(dlstm.Results(tmp_path / "runs/s").trials) == 3

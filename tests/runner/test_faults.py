"""The faults of docs/faults.md that strike the driver, its folder or MLflow. Workers' are in test_pool.py."""

import os
import pickle
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

import dlstm
from dlstm.cluster.resources import Resources
from dlstm.results.checkpoints import Checkpoints
from dlstm.results.folder import Folder
from dlstm.runner.api import plan_sweep
from dlstm.runner.run import run_plan
from dlstm.spec.records import Checkpoint
from dlstm.tracking.store import local_uri
from dlstm.training.checkpoint import load_state
from helpers import FOLDERS, command, finish, trial_of
from processes import AS_ROOT, TROUBLED, alive, committed, hear, running, save, wait_for, works

ARCHITECTURE, TRAIN = {"family": "skip", "width": 4}, {"epochs": 10, "patience": 10, "batch_size": 8}
SWEEP = {"task": {"name": TROUBLED, "pause": 0.05}, "seeds": 12, "train": TRAIN, "architectures": [ARCHITECTURE]}
SEARCH = {"trials": 5, "finalists": 1, "width": 3, "pruner": "none"}
PASSWORD = "sesame-4f7c1d"


def saved_epochs(out):
    files = out.glob("checkpoints/*.safetensors")
    return {int(file.stem.split("-")[1]): load_state(Checkpoint(file.read_bytes())).epochs for file in files}


def child_called(driver, name):
    [child] = [child for child in psutil.Process(driver.pid).children() if child.name() == name]
    return child


def session_folder(driver):
    """The folder of its Ray's sockets and logs."""
    [flag] = [word for word in child_called(driver, "raylet").cmdline() if word.startswith("--session_dir=")]
    return Path(flag.partition("=")[2])


def interrupt(driver, ending, send):
    """Send a signal again and again until the driver has ended, and return what it said."""
    children = psutil.Process(driver.pid).children(recursive=True)
    sent_at = time.monotonic()
    wait_for(lambda: send(driver.pid, ending) or driver.poll() is not None, 45, pause=0.02)
    said = driver.communicate(timeout=45)[1]
    wait_for(lambda: not alive(children), 45)  # Ray's own agents would take a minute
    print(f"{ending.name}: every process had ended after {time.monotonic() - sent_at:.1f} s")
    assert "Traceback" not in said
    assert "ray::" not in said  # as in a C++ stack trace
    return said


@pytest.fixture
def small_disk(tmp_path):
    """A command prefix under which `tmp_path / "disk"` is a file system of 8 MB, and that folder as seen from here."""
    if not works("unshare", "--mount", *AS_ROOT, "mount", "-t", "tmpfs", "none", str(tmp_path)):
        pytest.skip("needs mount namespaces")
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=8m none "$0" && echo && exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", *AS_ROOT, "sh", "-c", script, disk], **pipes) as holder:
        holder.stdout.readline()
        as_user = ["--user", "--preserve-credentials"] if AS_ROOT else []
        yield ["nsenter", f"--target={holder.pid}", "--mount", *as_user], Path(f"/proc/{holder.pid}/root{disk}")


@pytest.mark.slow
def test_a_sweep_that_is_disturbed_in_every_way_ends_as_an_undisturbed_one(tmp_path):
    out, spec = tmp_path / "résumé [1]", save(tmp_path / "sweep.yaml", SWEEP)
    arguments = ["sweep", spec, "--out", out, "--workers", "1", "--checkpoint-seconds", "0"]

    # MLflow takes connections and never answers, and its address has a password.
    with socket.create_server(("127.0.0.1", 0)) as stalled:
        mlflow = f"http://me:{PASSWORD}@127.0.0.1:{stalled.getsockname()[1]}"
        arguments += ["--tracking-uri", mlflow]
        with running(*arguments) as driver:
            wait_for(lambda: committed(out))
            children = psutil.Process(driver.pid).children(recursive=True)
            ray_folder = session_folder(driver)
            [worker] = [child for child in children if "ray::Actor" in child.cmdline()[0]]
            worker.kill()
            hear(driver, "A worker was lost")
            before = committed(out)
            wait_for(lambda: committed(out) > before)
            driver.send_signal(signal.SIGSTOP)  # so that the sweep cannot end meanwhile
            assert "Another sweep is writing" in command(*arguments, status=1).stderr
            driver.send_signal(signal.SIGCONT)
            stalled.close()  # from here on, MLflow is down
            wait_for(lambda: any(out.glob(f"checkpoints/*-{committed(out) + 1}-*")))
            said = interrupt(driver, signal.SIGKILL, os.kill)
    written = [file for folder in (out, ray_folder) for file in folder.rglob("*") if file.is_file()]
    assert [file for file in written if PASSWORD.encode() in file.read_bytes()] == []
    assert PASSWORD not in said
    shutil.rmtree(ray_folder.parents[1])  # a killed driver leaves it behind
    rows, unfinished = dlstm.Results(out).trials, saved_epochs(out)
    assert unfinished

    for ending, send in (signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill):
        with running(*arguments) as driver:
            hear(driver, "complete")
            assert "run the same command again" in interrupt(driver, ending, send)
        assert driver.returncode == 128 + ending
    assert len(rows) + 2 <= committed(out) < 12

    said = command(*arguments).stderr
    assert "dlstm sync" in said
    assert PASSWORD not in said
    results = dlstm.Results(out)
    assert results.trials.head(len(rows)).equals(rows)
    assert sorted(results.trials["seed"]) == list(range(1, 13))
    assert not (out / "checkpoints").exists()
    for row in results.trials.iter_rows(named=True):
        undisturbed = finish(trial_of(TROUBLED, ARCHITECTURE, row["seed"], **TRAIN))
        epochs = results.epochs.filter(trial=row["trial"])
        assert epochs["train_loss"].to_list() == [epoch.train_loss for epoch in undisturbed.epochs]
        assert row["test_score"] == undisturbed.test_score
        kept = [epoch.seconds for epoch in unfinished.get(row["seed"], [])]  # trained again, they would differ
        assert epochs["seconds"].to_list()[: len(kept)] == kept

    from mlflow import MlflowClient

    command("sync", out)
    client = MlflowClient(local_uri(results.folder))
    runs = client.search_runs([client.get_experiment_by_name(out.name).experiment_id])
    assert Counter(run.info.status for run in runs if "dlstm.trial" in run.data.tags) == {"FINISHED": 12}


@pytest.mark.slow
def test_a_sweep_under_an_awkward_tmpdir_says_how_to_resume_when_ray_is_killed(tmp_path):
    out, long_folder = tmp_path / "out", tmp_path / ("scratch-" * 12)
    long_folder.mkdir()
    spec = save(tmp_path / "sweep.yaml", SWEEP | {"seeds": 100, "train": {"epochs": 2}})
    accented_folder = tempfile.mkdtemp(prefix="é ", dir="/tmp")
    cases = ("raylet", "TMPDIR", long_folder), ("gcs_server", "RAY_TMPDIR", accented_folder)
    for server, variable, temporary_folder in cases:
        before = committed(out)
        environment = os.environ | {variable: str(temporary_folder)}
        with running("sweep", spec, "--out", out, "--workers", "1", env=environment) as driver:
            hear(driver, "complete")
            private_folder = session_folder(driver).parents[1]
            assert stat.S_IMODE(private_folder.stat().st_mode) == 0o700
            children = psutil.Process(driver.pid).children(recursive=True)
            child_called(driver, server).kill()
            said = driver.communicate(timeout=45)[1]  # Ray itself would wait for a minute
        assert driver.returncode == 1
        assert re.search(rf"dlstm: Ray has stopped: its .*{server}.* run the same command again to resume.\n$", said)
        assert committed(out) > before
        wait_for(lambda children=children: not alive(children), 45)
        assert private_folder.exists() == (variable == "RAY_TMPDIR")
    shutil.rmtree(private_folder)
    shutil.rmtree(accented_folder)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_signals_while_ray_starts_leave_nothing_behind(tmp_path, ending):
    with running("sweep", save(tmp_path / "sweep.yaml", SWEEP), "--out", tmp_path / "out", "--workers", "1") as driver:
        process = psutil.Process(driver.pid)
        wait_for(lambda: len(process.children(recursive=True)) >= 5, pause=0.02)  # two servers, two agents and a worker
        ray_folder = session_folder(driver)
        assert "run the same command again" in interrupt(driver, ending, os.kill)
    assert driver.returncode == 128 + ending
    assert not ray_folder.exists()


@pytest.mark.slow
def test_a_full_disk_is_explained_and_the_sweep_resumes(tmp_path, small_disk):
    prefix, disk = small_disk
    spec = save(tmp_path / "sweep.yaml", SWEEP | {"seeds": 1, "search": SEARCH})
    with running("sweep", spec, "--out", tmp_path / "disk/out", "--workers", "1", prefix=prefix) as driver:
        wait_for(lambda: committed(disk / "out"))
        while driver.poll() is None:  # again and again, since MLflow's journal comes and goes
            subprocess.run(["dd", "if=/dev/zero", f"of={disk / 'ballast'}", "conv=notrunc"], capture_output=True)
            time.sleep(0.05)
        said = driver.stderr.read()
    assert re.search(r"dlstm: The disk that holds .*/disk/out is full.*resume.\n$", said)
    assert "Traceback" not in said
    rows = dlstm.Results(disk / "out").trials
    assert 0 < len(rows) < 7

    (disk / "ballast").unlink()
    command("sweep", spec, "--out", tmp_path / "disk/out", "--workers", "1", prefix=prefix)
    trials = dlstm.Results(disk / "out").trials
    assert trials.head(len(rows)).equals(rows)
    assert Counter(trials["origin"]) == {"search": 5, "listed": 1, "finalist": 1}
    assert not trials.select("config", "seed").is_duplicated().any()


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDERS / "format-1", tmp_path / "out")


@pytest.mark.parametrize("name", ["manifest.json", "trials/*", "epochs/*", "blocks/*"])
@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_damaged_file_is_named_and_nothing_is_written_over_it(folder, name, keep):
    [file] = folder.glob(name)
    file.write_bytes(left := file.read_bytes()[: int(keep * file.stat().st_size)])
    with pytest.raises(dlstm.DlstmError, match=f"{re.escape(str(file))} is damaged"):
        dlstm.sweep(folder / "sweep.yaml", folder, progress=False)
    assert file.read_bytes() == left


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


def test_a_pickle_in_place_of_weights_or_a_checkpoint_is_named_and_never_run(folder):
    (folder / "checkpoints").mkdir()
    for name in "weights/3", "checkpoints/a":
        (folder / f"{name}.safetensors").write_bytes(pickle.dumps(Trap(folder / "sprung")))
    with pytest.raises(dlstm.DlstmError, match=r"3\.safetensors is damaged"):
        dlstm.Results(folder).weights(3)
    with pytest.raises(dlstm.DlstmError, match=r"a\.safetensors is damaged.*Delete it"):
        Checkpoints(Folder(folder)).load("a")
    assert not (folder / "sprung").exists()


@pytest.mark.slow
def test_no_python_file_in_a_folder_is_imported(folder):
    for name in "task", "polars", "mlflow", "sitecustomize":
        (folder / f"{name}.py").write_text("open('sprung', 'w')")
    save(folder / "sweep.yaml", SWEEP | {"task": "task.py:Task"})
    for arguments in ["query", ".", "SELECT * FROM trials"], ["sync", "."]:
        subprocess.run([sys.executable, "-P", "-m", "dlstm", *arguments], cwd=folder, check=True, capture_output=True)
    assert not (folder / "sprung").exists()


def test_results_never_land_in_a_jobs_working_folder(folder):
    out = folder / "runtime_resources/working_dir_files/_ray_pkg_1/runs"
    with pytest.raises(dlstm.SpecError, match="deleted when it ends"):
        run_plan(plan_sweep(SWEEP), out, Resources(), None, show_progress=False)


@pytest.mark.slow
def test_a_kill_while_mlflows_store_is_being_created_does_no_harm(folder):
    with running("sync", folder) as sync:
        wait_for(lambda: any(file.stat().st_size > 300_000 for file in folder.rglob("mlflow.db")), pause=0.005)
        os.killpg(sync.pid, signal.SIGKILL)
    assert "has all" in command("sync", folder).stdout

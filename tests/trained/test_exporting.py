"""An export's files, and one table model under `dlstm predict`, the exported model and MLflow's loader."""

import ast
import csv
import errno
import io
import os
import py_compile
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import dlstm
from dlstm.runner.api import plan_sweep
from dlstm.trained import dlstm_pyfunc
from dlstm.trained.bundling import bundle
from helpers import FOLDERS, train_here
from tables import hourly, save

ROW = pl.int_range(pl.len())
SMALL = {"seeds": 1, "train": {"epochs": 2}, "architectures": [{"family": "skip", "width": 5, "lookahead": 2}]}


def messy(rows, seed):
    """With a long gap, marks for missing values, a spike, and categories that are spelled in several ways."""
    return hourly(rows, seed).with_columns(
        pl.col("time") + pl.duration(days=30 * (ROW >= 20)),
        x=pl.when(ROW.is_in([3, 20])).then(-999).when(ROW == 11).then(1e6).otherwise("x"),
        sky=pl.Series(np.random.default_rng(seed).choice(["sun", "Sun", "rain", "NA", "-999.0", "3.0"], rows)),
    )


def trained_on(folder, frame, **options):
    task = {"name": "table", "path": save(folder / "table.csv", frame.write_csv()), "target": "y", **options}
    return train_here(plan_sweep(SMALL | {"task": task}), folder / "out")


def exported(results):
    return runpy.run_path(str(dlstm.export(results, "best") / "model.py"))["Model"]()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return trained_on(tmp_path_factory.mktemp("messy"), messy(300, 0), missing=[-999])


def test_predict_scores_what_training_did(results):
    answers = dlstm.predict(results, "best", results.path.with_name("table.csv")).answers
    errors = np.subtract(answers, messy(300, 0)["y"].to_numpy())[255:]
    assert np.square(errors).mean() == pytest.approx(results.trials["test_score"].item(), rel=1e-4)


@pytest.mark.parametrize(
    "order",
    [range(40), range(39, -1, -1), np.random.default_rng(0).permutation(40)],
    ids=["rising", "falling", "shuffled"],
)
def test_every_interface_gives_the_same_answers_in_the_files_own_order(results, tmp_path, order):
    import pandas

    in_time = messy(40, 1)
    want = np.array(dlstm.predict(results, "best", save(tmp_path / "a.csv", in_time.write_csv())).answers)[order]
    path = save(tmp_path / "b.csv", in_time[list(order)].write_csv())
    prediction, model = dlstm.predict(results, "best", path), exported(results)
    assert prediction.answers == pytest.approx(want)
    assert pl.read_csv(io.StringIO(prediction.text))["prediction"].to_list() == pytest.approx(want)
    for rows in csv.DictReader(io.StringIO(path.read_text())), in_time[list(order)].to_dicts():
        assert model.predict(rows) == pytest.approx(want, abs=1e-5)
    for frame in pandas.read_csv(path), pandas.read_csv(path, parse_dates=["time"]).convert_dtypes():
        assert dlstm_pyfunc.Predictor(model).predict(frame) == pytest.approx(want, abs=1e-5)


@pytest.mark.parametrize(
    "time",
    [
        pl.col("time").dt.strftime("%m/%d/%Y %H:%M"),
        pl.col("time").dt.epoch("ms"),
        pl.col("time").alias("TIME"),
    ],
    ids=["month first", "milliseconds", "letter case"],
)
def test_new_times_may_be_written_in_another_way(results, tmp_path, time):
    frame = messy(400, 1)
    want = exported(results).predict(frame.to_dicts())[::-1]
    saved = frame.select(time, "x", "sky").reverse()
    path = save(tmp_path / "new.csv", saved.write_csv())
    assert dlstm.predict(results, "best", path).answers == pytest.approx(want, abs=1e-5)
    assert exported(results).predict(saved.to_dicts()) == pytest.approx(want, abs=1e-5)


def test_times_in_a_pandas_index_or_under_another_name_order_the_rows(results, tmp_path):
    frame = messy(40, 1)
    want = exported(results).predict(frame.to_dicts())[::-1]
    indexed = frame.reverse().to_pandas().set_index("time")
    assert dlstm_pyfunc.Predictor(exported(results)).predict(indexed) == pytest.approx(want, abs=1e-5)
    path = save(tmp_path / "new.csv", frame.reverse().rename({"time": "timestamp"}).write_csv())
    assert dlstm.predict(results, "best", path).answers == pytest.approx(want, abs=1e-5)
    with pytest.raises(dlstm.DlstmError, match="Did you mean 'timestamp'"):
        dlstm.predict(results, "best", path, settings=["task.time=timestmp"])


def test_rows_at_a_much_slower_rate_are_refused(results, tmp_path):
    daily = messy(40, 1).with_columns(time=pl.col("time").first() + pl.duration(days=ROW))
    path = save(tmp_path / "new.csv", daily.write_csv())
    with pytest.raises(dlstm.DlstmError, match="much further apart"):
        dlstm.predict(results, "best", path)
    with pytest.raises(ValueError, match="much further apart"):
        exported(results).predict(daily.to_dicts())
    want = exported(results).predict(daily.drop("time").to_dicts())
    assert dlstm.predict(results, "best", path, settings=["task.time=none"]).answers == pytest.approx(want, abs=1e-5)


def test_no_stream_crosses_a_gap(results):
    rows, model = messy(40, 1).to_dicts(), exported(results)
    apart = model.predict(rows[:20]) + model.predict(rows[20:])
    stream = model.stream()
    streamed = [stream.step(row) for row in rows] + stream.finish()
    assert streamed[:2] == [None, None]
    assert streamed[2:] == pytest.approx(apart, abs=1e-5)
    assert model.predict(rows) == pytest.approx(apart, abs=1e-5)


def test_a_mark_and_a_spike_are_an_empty_cell_and_an_empty_row_gets_an_answer(results, tmp_path):
    frame = messy(40, 1).select("x", "sky")
    emptied = frame.with_columns(
        pl.when(pl.col("x").abs() < 99).then("x"), pl.when(~pl.col("sky").is_in(["NA", "-999.0"])).then("sky")
    )
    emptied = emptied.with_columns(pl.when(ROW != 3).then("sky"))
    frame = frame.with_columns(pl.when(ROW != 3).then("sky"))
    assert "\n,\n" in emptied.write_csv()
    marked, empty = (
        dlstm.predict(results, "best", save(tmp_path / "a.csv", each.write_csv())).answers for each in (frame, emptied)
    )
    assert (len(empty), empty) == (40, pytest.approx(marked, abs=1e-6))


def test_sequences_are_answered_apart_and_in_place(tmp_path):
    parts = [hourly(12, seed).with_columns(pl.col("time") + timedelta(minutes=seed), unit=seed) for seed in range(6)]
    mixed = pl.concat(parts).sort("time")
    results = trained_on(tmp_path, mixed, sequence="unit")
    model = exported(results)
    want = np.array([model.predict(part.to_dicts()) for part in parts]).T.ravel()
    assert dlstm.predict(results, "best", tmp_path / "table.csv").answers == pytest.approx(want, abs=1e-5)
    assert model.predict(mixed.to_dicts()) == pytest.approx(want, abs=1e-5)
    assert len(dlstm.predict(results, "best", save(tmp_path / "b.csv", mixed.write_csv() + ",,,\n")).answers) == 73


def test_the_probability_of_a_rare_class_is_not_inflated_by_its_weight(tmp_path):
    noise = hourly(2000).with_columns(y=pl.Series(np.random.default_rng(1).random(2000) < 0.04))
    prediction = dlstm.predict(trained_on(tmp_path, noise), "best", tmp_path / "table.csv")
    of_the_rare = np.where(
        np.equal(prediction.answers, "true"), prediction.probabilities, 1 - np.array(prediction.probabilities)
    )
    assert of_the_rare.mean() == pytest.approx(0.04, abs=0.025)


OWN = """
import torch, dlstm
from dlstm.tasks.objectives import Objective

class Direct(Objective):
    metric, maximize, unscored, size = "mae", False, float("nan"), 1
    scored = dlstm.Regression.scored
    def scores(self, outputs, targets): return (outputs[0] - targets).abs()
    def loss(self, outputs, targets): return self.scores(outputs, targets).sum()
    def fault_in(self, targets): return None
    def trivial_score(self, train, test): return 1.0

class Absolute(dlstm.Regression):
    def scores(self, outputs, targets): return (outputs[0] * self.scale + self.mean - targets).abs()

class Logarithm(dlstm.Regression):
    def scores(self, outputs, targets): return (outputs[0].exp() - targets).square()

class Mine(dlstm.Task):
    kind: str
    def load(self, base):
        split = dlstm.Split.of_arrays(torch.ones(4, 3, 1), torch.full((4, 3), 50.0))
        return dlstm.Data(split, split, split, Direct() if self.kind == "Direct" else globals()[self.kind](50, 2), 1)
"""


def test_an_objective_whose_answers_are_unknown_is_refused_and_not_guessed_at(tmp_path):
    (tmp_path / "mine.py").write_text(OWN)
    task = {"name": f"{tmp_path}/mine.py:Mine", "kind": ["Direct", "Logarithm", "Absolute"]}
    results = train_here(plan_sweep(SMALL | {"task": task}), tmp_path / "out")
    trials = dict(results.trials.select("task_kind", "trial").rows())
    for kind in "Direct", "Logarithm":
        with pytest.raises(dlstm.DlstmError, match=f"your own objective, {kind}"):
            dlstm.export(results, trials[kind])
        assert results.weights(trials[kind])
    model = runpy.run_path(str(dlstm.export(results, trials["Absolute"]) / "model.py"))["Model"]()
    assert model.predict([[1.0]]) == pytest.approx([50], abs=2)


OWN_CLASSES = """
import torch, dlstm

class Ordinal(dlstm.Classification):
    def scores(self, outputs, targets): return (outputs[1:] > 0).sum(0) == targets

class Halved(dlstm.Classification):
    def loss(self, outputs, targets): return super().loss(outputs, targets) / 2

class Mine(dlstm.Task):
    kind: str
    def load(self, base):
        split = dlstm.Split.of_arrays(torch.ones(4, 3, 1), torch.full((4, 3), 2))
        return dlstm.Data(split, split, split, globals()[self.kind](3), 1)
"""


def test_classes_that_are_scored_in_another_way_are_not_answered_by_the_largest_output(tmp_path):
    (tmp_path / "mine.py").write_text(OWN_CLASSES)
    task = {"name": f"{tmp_path}/mine.py:Mine", "kind": ["Ordinal", "Halved"]}
    sweep = SMALL | {"task": task, "train": {"epochs": 10, "learning_rate": 0.3}}
    results = train_here(plan_sweep(sweep), tmp_path / "out")
    trials = dict(results.trials.select("task_kind", "trial").rows())
    with pytest.raises(dlstm.DlstmError, match="your own objective, Ordinal"):
        dlstm.export(results, trials["Ordinal"])
    with pytest.raises(dlstm.DlstmError, match="your own objective, Ordinal"):
        dlstm.predict(results, trials["Ordinal"], tmp_path / "mine.py", task=task["name"])
    model = runpy.run_path(str(dlstm.export(results, trials["Halved"]) / "model.py"))["Model"]()
    assert model.predict([[1.0]] * 3) == [2, 2, 2]


@pytest.mark.parametrize("module", ["base", "text", "table"])
def test_a_bundle_needs_only_torch_and_defines_each_name_once(module):
    tree = ast.parse(bundle(f"dlstm.trained.standalone.{module}"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    packages = {(getattr(node, "module", None) or node.names[0].name).partition(".")[0] for node in imports}
    assert packages - sys.stdlib_module_names == {"torch"}
    assigned = [target for node in tree.body for target in getattr(node, "targets", [])]
    names = Counter([node.name for node in tree.body if hasattr(node, "name")] + list(map(ast.unparse, assigned)))
    assert max(names.values()) == 1


def test_a_lost_weights_file_is_named(tmp_path):
    folder = shutil.copytree(FOLDERS / "format-2", tmp_path / "out")
    (folder / "weights/2.safetensors").unlink()
    with pytest.raises(dlstm.DlstmError, match=r"weights/2\.safetensors is missing\. Restore it"):
        dlstm.export(folder, 2)
    searched = dlstm.Results(folder).trials.filter(origin="search")["trial"][0]
    with pytest.raises(dlstm.SpecError, match=r"has no weights\. Choose a complete trial"):
        dlstm.export(folder, searched)


@pytest.fixture
def strangers(tmp_path):
    """Someone else's results folder, in which trial 2 has weights."""
    folder = shutil.copytree(FOLDERS / "format-2", tmp_path / "theirs")
    (folder / "exports/2").mkdir(parents=True)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/weights.pt").write_text("mine")
    return folder


@pytest.mark.slow
def test_no_code_that_came_with_a_folder_runs_after_an_export(strangers):
    out = strangers / "exports/2"
    (out / "model.py").write_text("print('sprung')")
    py_compile.compile(out / "model.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    (out / "notes.txt").write_text("kept")
    (out / "json.py").write_text("print('sprung')")
    with pytest.raises(dlstm.SpecError, match=r"such as json\.py.*--out"):
        dlstm.export(strangers, 2)
    (out / "json.py").unlink()
    dlstm.export(strangers, 2)
    script = "from model import Model; print(len(Model().predict([1, 2])))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=out, text=True) == "2\n"
    assert (out / "notes.txt").read_text() == "kept"


@pytest.mark.parametrize(
    "link", ["exports/2/weights.pt", "exports/2/model.py", "exports/2/__pycache__", "exports/2", "exports"]
)
def test_no_link_is_followed_out_of_the_folder(strangers, tmp_path, link):
    mine = tmp_path / "mine"
    (mine / "model.cpython-311.pyc").write_text("mine")
    shutil.rmtree(strangers / link, ignore_errors=True)
    (strangers / link).symlink_to(mine / "weights.pt" if "." in link else mine)
    if link.count("/") < 2:
        with pytest.raises(dlstm.DlstmError, match=r"is a link.*Remove it"):
            dlstm.export(strangers, 2)
        (strangers / link).unlink()
    assert (dlstm.export(strangers, 2) / "weights.pt").stat().st_size > 100
    assert [file.read_text() for file in mine.iterdir()] == ["mine", "mine"]


@pytest.mark.parametrize("named", [False, True])
def test_an_export_that_hit_a_full_disk_blocks_no_later_one(strangers, tmp_path, monkeypatch, named):
    out, writes = tmp_path / "new" if named else None, []

    def filling(descriptor):
        writes.append(descriptor)
        if len(writes) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        with pytest.raises(dlstm.DlstmError, match=r"config\.json \(No space left.*export again"):
            dlstm.export(strangers, 2, out)
    folder = dlstm.export(strangers, 2, out)
    whole = {file.name: file.read_bytes() for file in folder.iterdir()}
    (folder / "model.py").write_bytes(whole["model.py"][:99])
    assert {file.name: file.read_bytes() for file in dlstm.export(strangers, 2, out).iterdir()} == whole
    assert whole.keys() == {"model.py", "config.json", "weights.pt"}


def test_a_users_own_files_are_never_replaced(strangers, tmp_path):
    with pytest.raises(dlstm.SpecError, match="holds other files"):
        dlstm.export(strangers, 2, tmp_path / "mine")
    assert (tmp_path / "mine/weights.pt").read_text() == "mine"

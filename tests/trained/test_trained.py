"""Trained models on new data and out of the harness, from one real sweep over every task."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import dlstm
from dlstm.spec.architecture import Architecture
from dlstm.tasks.treebanks import read_sentences
from dlstm.training.model import TrialModel
from helpers import command, conllu_text, small_tasks, table_text, variant_of

RUN_EXPORT = """
import json, runpy, sys
sys.modules["dlstm"] = None  # importing it now raises
answers = []
for folder, sequence in json.load(sys.stdin):
    model = runpy.run_path(folder + "/model.py")["Model"]()
    streamed = None
    if model.lookahead is not None:
        stream = model.stream()
        streamed = [stream.step(item) for item in sequence][model.lookahead :] + stream.finish()
    answers.append([model(sequence).tolist(), model.predict(sequence), streamed])
print(json.dumps(answers))
"""
NEIGHBOUR = "from torch import nn\nclass Scaled(nn.Module):\n    def forward(self, x, lengths):\n        return 2 * x\n"
pytestmark = pytest.mark.slow
ARCHITECTURES = [
    {"family": "bidirectional", "layers": 2},
    {"pattern": "xg./xxx/gxx", "lookahead": 2},
    {"family": "tapped", "lookahead": 2, "input_taps": 2},
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    tasks = small_tasks(folder)
    (folder / "v.txt").write_text("dog 1 2\nzebra 3 4\n")
    tasks["pos"]["vectors"] = str(folder / "v.txt")
    # A task that workers cannot import, and that imports a file of its own.
    own = Path(tasks["own"]["name"].rpartition(":")[0]).read_text()
    (folder / "neighbour.py").write_text(NEIGHBOUR)
    encoder = "\n    def encoder(self, data):\n        return neighbour.Scaled()\n"
    (folder / "mine.py").write_text(own.replace("import dlstm", "import dlstm, neighbour") + encoder)
    tasks["own"]["name"] = f"{folder}/mine.py:Peaks"
    sweep = {"task": list(tasks.values()), "params": 3000, "seeds": 1, "architectures": ARCHITECTURES}
    results = dlstm.sweep(sweep | {"train": {"epochs": 25, "batch_size": 16, "learning_rate": 0.02}}, folder / "out")
    assert set(results.trials["status"]) == {"complete"}, results.trials["error"].to_list()
    return results, tasks


def trials_of(results, task):
    return results.trials.filter(task=task).sort("family")["trial"].to_list()


def run_exports(results, task, sequence):
    """For each architecture: the exported model's outputs and answers, which its stream must equal."""
    jobs = [(str(dlstm.export(results, trial)), sequence) for trial in trials_of(results, task)]
    answers = json.loads(subprocess.check_output([sys.executable, "-c", RUN_EXPORT], input=json.dumps(jobs), text=True))
    assert answers[0][2] is None
    for _, predicted, streamed in answers[1:]:
        assert streamed == pytest.approx(predicted, abs=1e-5)
    return [(torch.tensor(outputs), predicted) for outputs, predicted, _ in answers]


def test_a_table(trained, tmp_path):
    results, _ = trained
    text = table_text(400)
    (path := tmp_path / "new.csv").write_text(text.replace(",", ";").replace(".", ",").replace("x;", "X;", 1))
    rows = list(csv.DictReader(io.StringIO(text)))
    for trial, (_, exported) in zip(trials_of(results, "table"), run_exports(results, "table", rows), strict=True):
        answers = dlstm.predict(results, trial, path).answers
        assert answers == pytest.approx(exported, abs=1e-4)
        # The whole series as one stream scores what the sweep reported.
        streamed = np.mean(
            [(answer - float(row["y"])) ** 2 for answer, row in zip(answers[340:], rows[340:], strict=True)]
        )
        assert streamed == pytest.approx(results.trials.filter(trial=trial)["test_score"].item(), rel=0.01)
        assert streamed < 0.3
    printed = list(csv.DictReader(io.StringIO(command("predict", results.path, trial, path).stdout)))
    assert {int(row["row"]): float(row["prediction"]) for row in printed} == pytest.approx(dict(enumerate(answers, 1)))


def test_words(trained, tmp_path):
    results, _ = trained
    words = ["the", "Zebra", "sleeps", "é" * 40 + "dogs" * 10]
    (path := tmp_path / "new.conllu").write_text(conllu_text([" ".join(f"{w}/_" for w in words), "dogs/_"]), "utf-8")
    for trial, (outputs, tags) in zip(trials_of(results, "pos"), run_exports(results, "pos", words), strict=True):
        prediction = dlstm.predict(results, trial, path)
        assert prediction.probabilities[:4] == pytest.approx(outputs.softmax(1).amax(1).tolist(), abs=1e-5)
        (tagged := tmp_path / "tagged.conllu").write_text(prediction.text, "utf-8")
        assert [[word.tag for word in sentence] for sentence in read_sentences(tagged)] == [tags, ["NOUN"]]
        assert prediction.text.count("# text") == 2


def test_text(trained, tmp_path):
    results, _ = trained
    (path := tmp_path / "new.txt").write_text(text := "пр_вет, м_р\nпривет,_мир\n!" * 3, "utf-8")
    for trial, (outputs, _) in zip(
        trials_of(results, "masked-lm"), run_exports(results, "masked-lm", text), strict=True
    ):
        prediction = dlstm.predict(results, trial, path)
        assert prediction.text.startswith("привет, мир\nпривет, мир\n!")
        assert prediction.probabilities == pytest.approx(outputs.softmax(1).amax(1).tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "key", "scale"), [("sine", "sine", 1), ("reversal", "reversal", 1), ("Peaks", "own", 2)]
)
def test_generated_tasks_at_another_length(trained, name, key, scale):
    results, tasks = trained
    variant = variant_of(tasks[key])
    inputs, objective = torch.tensor(variant.data.test.inputs[:77]), variant.data.objective
    exported = run_exports(results, name, (inputs * scale).tolist())  # a user's own encoder stays behind
    for trial, described, (outputs, _) in zip(trials_of(results, name), ARCHITECTURES, exported, strict=True):
        width = results.trials.filter(trial=trial)["width"].item()
        model = TrialModel(variant.task, variant.data, Architecture(**described, width=width))
        model.load_state_dict(results.weights(trial))
        want = model(inputs[None], None).T * getattr(objective, "scale", 1) + getattr(objective, "mean", 0)
        torch.testing.assert_close(outputs, want, atol=2e-4, rtol=1e-4)


def test_what_predict_and_export_refuse(trained, tmp_path):
    results, _ = trained
    [table, *_], [own, *_] = trials_of(results, "table"), trials_of(results, "Peaks")
    (path := tmp_path / "new.csv").write_text("x,y\n1,2\n")
    for trial, message in [
        (table, "'sky': no such column"),
        (own, "Name it"),
        ("best", "Give a number"),
        (99, "no weights"),
    ]:
        with pytest.raises(dlstm.DlstmError, match=message):
            dlstm.predict(results, trial, path)
    assert "holds other files" in command("export", results.path, table, "--out", tmp_path, status=2).stderr


def test_a_model_needs_neither_its_training_data_nor_its_old_place(trained, tmp_path):
    results, tasks = trained
    moved, trial = shutil.copytree(results.path, tmp_path / "moved"), trials_of(results, "table")[0]
    before = dlstm.predict(results, trial, tasks["table"]["path"]).answers
    new = shutil.move(tasks["table"]["path"], tmp_path / "new.csv")
    assert dlstm.predict(moved, trial, new).answers == before

"""Shared by the tests."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from dlstm.cli.arguments import parser
from dlstm.runner.api import plan_sweep
from dlstm.spec.records import Decision, TrialResult, TrialSpec
from dlstm.training.device_data import DeviceData
from dlstm.training.trial import Trial

ROOT = Path(__file__).parents[1]
FOLDERS = ROOT / "tests/folders"  # a results folder of each format
DLSTM = [sys.executable, "-m", "dlstm"]
SENTENCES = ["the/DET dog/NOUN runs/VERB", "dogs/NOUN", "a/DET big/ADJ cat/NOUN sleeps/VERB well/ADV"] * 4
TINY_SINE = {"name": "sine", "length": 10, "past": 2, "future": 1, "gamma": 1, "samples": 128, "eval_samples": 64}


def small_tasks(folder):
    """One of each task, that a small network learns in a moment. Its files are written into `folder`."""
    (folder / "text.txt").write_text("привет, мир\n" * 300, encoding="utf-8")
    (folder / "table.csv").write_text(table_text(400))
    return {
        "reversal": {"name": "reversal", "length": 3, "samples": 200, "eval_samples": 50},
        "sine": TINY_SINE,
        "pos": {"name": "pos", "treebank": str(write_treebank(folder / "treebank", SENTENCES))},
        "masked-lm": {"name": "masked-lm", "corpus": str(folder / "text.txt"), "length": 20},
        "table": {"name": "table", "path": str(folder / "table.csv"), "target": "y", "window": 4, "context": 3},
        "own": {"name": f"{Path(__file__).parents[1]}/tasks/peaks.py:Peaks", "radius": 1, "length": 9, "samples": 600},
    }


def table_text(rows):
    """y is 100 plus the next row's x, plus 1 in the rain. One x and one y are missing."""
    rng = random.Random(0)
    xs, skies = [round(rng.gauss(0, 1), 2) for _ in range(rows + 1)], rng.choices(["rain", "sun", "fog"], k=rows)
    cells = [[xs[n], skies[n], round(100 + xs[n + 1] + (skies[n] == "rain"), 2)] for n in range(rows)]
    cells[3][0] = cells[5][2] = "NA"
    return "x,sky,y\n" + "".join(",".join(map(str, row)) + "\n" for row in cells)


def real_data(path):
    """A file or folder below DLSTM_DATA; the test is skipped without it."""
    found = Path(os.environ.get("DLSTM_DATA", "")) / path
    if not os.environ.get("DLSTM_DATA") or not found.exists():
        pytest.skip(f"needs {path} in the folder that DLSTM_DATA names")
    return found


def command(*arguments, status=0, prefix=(), **options):
    run = subprocess.run(
        [*prefix, *DLSTM, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert run.returncode == status, run.stdout + run.stderr
    assert "Traceback" not in run.stderr, run.stderr
    return run


def variant_of(task, architecture="stacked", **rest):
    return plan_sweep({"task": task, "architectures": [architecture], **rest}).variants[0]


def trial_of(task, architecture, seed=1, origin="listed", device="cpu", **train):
    variant = variant_of(task, architecture, train=train)
    return Trial(
        TrialSpec(1, variant.label, next(iter(variant.listed)), seed, origin),
        DeviceData(variant.task, variant.data, device),
    )


def finish(trial):
    """Train a trial to its end, and return its result."""
    while not isinstance(update := trial.advance(), TrialResult):
        trial.decide(Decision.CONTINUE)
    trial.close()
    return update


def train_here(plan, out, *_):
    """What `run_plan` writes, without Ray or MLflow."""
    from in_process import TrainingPool, drive  # here, since a bare GPU machine lacks polars

    return drive(plan, out, TrainingPool(plan))


def call(capsys, *arguments):
    """A command's standard output, without the wait for a new process."""
    parsed = parser(words := [str(each) for each in arguments]).parse_args(words)
    parsed.run(parsed)
    return capsys.readouterr().out


def conllu_text(sentences):
    """From sentences written as 'word/TAG word/TAG'."""
    blocks = (
        "".join(
            "{}\t{}\t_\t{}\t_\t_\t0\troot\t_\t_\n".format(n, *word.split("/")) for n, word in enumerate(s.split(), 1)
        )
        for s in sentences
    )
    return "".join(f"# text = a sentence\n{block}\n" for block in blocks)


def write_treebank(folder, train, dev=None, test=None):
    folder.mkdir(exist_ok=True)
    for split, sentences in {"train": train, "dev": dev or train, "test": test or train}.items():
        (folder / f"xx-ud-{split}.conllu").write_text(conllu_text(sentences), encoding="utf-8")
    return folder

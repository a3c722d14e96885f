"""The manual's examples run, and its tables are complete."""

import re
import shlex
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path

import pytest
import yaml

from dlstm.results.schema import schemas
from dlstm.runner.api import plan_sweep
from dlstm.spec.files import CARDS, shipped
from dlstm.spec.train import TrainOptions
from dlstm.tasks.cards import find_card
from helpers import call, command, table_text, train_here

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def after_quickstart(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    smaller = ["task.samples=64", "train.epochs=1", "seeds=2", "search.trials=3"]
    command("sweep", "quickstart", *(f"--set={setting}" for setting in smaller), cwd=folder)
    (folder / "weather.csv").write_text(table_text(300))
    return folder


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, after_quickstart, monkeypatch, capsys):
    monkeypatch.chdir(after_quickstart)
    exec("\n".join(examples(page, "python")), {})
    capsys.readouterr()
    for line in "".join(examples(page, "sh")).splitlines():
        if re.match("dlstm (query|compare|blocks|report) runs/quickstart", line):
            assert call(capsys, *shlex.split(line, comments=True)[1:]).strip()
    for example in examples(page, "yaml"):
        if "options" in yaml.safe_load(example):
            Path("card.yaml").write_text(example)
            assert find_card("card.yaml").task({})
        else:
            assert plan_sweep(yaml.safe_load(example)).most_trials


def test_the_tour(tmp_path, monkeypatch, capsys):
    """With fewer trials and epochs, and without Ray."""
    monkeypatch.chdir(tmp_path)
    Path("weather.csv").write_text(table_text(300))
    Path("weather.yaml").write_text(examples("tour", "yaml")[0])
    smaller = ["params=300", "train.epochs=1", "seeds=2", "search.trials=2", "search.finalists=1", "search.layers=3"]
    train_here(plan_sweep("weather.yaml", smaller), Path("runs/weather"))
    monkeypatch.setattr("dlstm.runner.block_study.in_stages", lambda *_: nullcontext(train_here))
    for line in "".join(examples("tour", "sh")).splitlines():
        assert line == "dlstm sweep weather.yaml" or call(capsys, *shlex.split(line)[1:]).strip()
    assert Path("my_model/model.py").exists()
    assert Path("runs/weather/study/manifest.json").exists()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)", PAGES[page].read_text(encoding="utf-8"))
    assert [link for link in links if not (PAGES[page].parent / link).exists()] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("results", [name for schema in schemas([]).values() for name in schema.names]),
        ("sweeps", list(vars(TrainOptions()))),
        ("tasks", [field.name for card in shipped(CARDS) for field in fields(find_card(card).kind)]),
    ],
)
def test_every_column_and_option_is_described(page, names):
    assert [name for name in names if f"`{name}`" not in PAGES[page].read_text(encoding="utf-8")] == []

"""The manual's examples run, its links lead somewhere, and its tables are complete."""

import ast
import doctest
import importlib
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path

import pytest
import yaml

import dlstm
from dlstm.cli.arguments import parser
from dlstm.results.schema import schemas
from dlstm.runner import api, block_study, plan
from dlstm.spec.files import CARDS, shipped
from dlstm.spec.train import TrainOptions
from dlstm.tasks.cards import find_card
from dlstm.tasks.metrics import METRICS
from helpers import ROOT, TINY_SINE, call, finish, real_data, train_here, trial_of

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SOURCES = sorted(ROOT.glob("harness/dlstm/**/*.py"))
NEEDS_DATA = {"paper": "ud", "search": "ud"}
OTHER_PROGRAMS = ("#", "docker", "export", "head=", "kubectl", "pip", "source", "srun")


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL)


def shortened_sweep(read_spec):
    """Two seeds of one epoch, and a search of a few trials."""

    def read(spec, settings, *arguments, **options):
        source = read_spec(spec, settings, *arguments, **options).source
        shorter = ["seeds=2", "train.epochs=1"]
        if not str(spec).startswith("paper-"):  # that page names architectures by their widths
            shorter.append("params=300")
        if source.get("search"):
            is_exhaustive = source["search"].get("trials") == "all"
            shorter += ["search.finalists=1", "search.layers=2" if is_exhaustive else "search.trials=3"]
            if is_exhaustive and "custom" in source["search"].get("family", "custom"):
                shorter.append("search.blocks=filled")
        return read_spec(spec, [*settings, *shorter], *arguments, **options)

    return read


def shortened_data(load):
    """The first sequences of each split."""

    def first(split):
        scored = None if split.scored is None else split.scored[:8]
        return replace(split, starts=split.starts[:8], lengths=split.lengths[:8], scored=scored)

    def load_less(*arguments):
        return [
            replace(data, train=first(data.train), valid=first(data.valid), test=first(data.test))
            for data in load(*arguments)
        ]

    return load_less


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """A reader's folder after the quickstart and the tour. Its sweeps are shortened, and run without Ray."""
    folder = tmp_path_factory.mktemp("docs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(api, "read_spec", shortened_sweep(api.read_spec))
        patch.setattr(block_study, "read_spec", api.read_spec)
        patch.setattr(api, "connected", lambda *_: nullcontext())
        patch.setattr(plan, "_load", shortened_data(plan._load))
        patch.setattr("dlstm.runner.run.run_plan", train_here)
        patch.setattr(block_study, "in_stages", lambda *_: nullcontext(train_here))
        shutil.copytree(ROOT / "benchmarks", "benchmarks", ignore=shutil.ignore_patterns("*.py"))
        exec(examples("tour", "python")[0], {})
        Path("echo.py").write_text(examples("own-tasks", "python")[0])
        dlstm.sweep("quickstart", "runs/quickstart", progress=False)
        dlstm.sweep("sensors.csv", "runs/sensors", target="y", progress=False)
        yield folder


def run_line(line, capsys, monkeypatch):
    """Run one line of a shell example. What needs a cluster, a server or minutes is only checked."""
    program, *words = shlex.split(line.partition(" > ")[0], comments=True)
    if program == "dlstm":
        parser(words).parse_args(words)
        if "--address" not in words and words[0] != "ui":
            quick = ["--repeats=2", "--workers=1"] if words[0] == "replay" else []
            assert call(capsys, *words, *quick).strip()
    elif program == "make":
        subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)
    elif program == "python":
        monkeypatch.syspath_prepend(ROOT / "benchmarks")
        runpy.run_path(str(ROOT / words[0]))
    elif program == "ray":
        from ray.scripts.scripts import cli

        typed = [re.sub(r"^\$\w+$", "1", word) for word in words if word != "&"]
        cli.commands[typed[0]].make_context(typed[0], typed[1:])
    else:
        assert program.startswith(OTHER_PROGRAMS), line


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, readers_folder, capsys, monkeypatch):
    if page in NEEDS_DATA:
        real_data(NEEDS_DATA[page])
    exec("\n".join(examples(page, "python")), {"__name__": "example"})
    text = PAGES[page].read_text(encoding="utf-8")
    for name, example in re.findall(r"as `(\S+\.yaml)`[^`]*```yaml\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(example)
    for example in examples(page, "yaml"):
        if "options" in yaml.safe_load(example):
            Path("card.yaml").write_text(example)
            assert find_card("card.yaml").task({})
        else:
            assert api.plan_sweep(yaml.safe_load(example)).most_trials
    capsys.readouterr()
    for example in examples(page, "sh"):
        subprocess.run(["bash", "-n"], input=example, text=True, check=True)
        for line in example.splitlines():
            if line.strip() and not line.startswith(OTHER_PROGRAMS):
                run_line(line, capsys, monkeypatch)


@pytest.mark.slow
def test_the_docstrings_examples_run(readers_folder):
    with_examples = [path for path in SOURCES if ">>>" in path.read_text(encoding="utf-8")]
    assert len(with_examples) > 10
    for path in with_examples:
        module = importlib.import_module(".".join(path.relative_to(ROOT / "harness").with_suffix("").parts))
        results = doctest.testmod(sys.modules[module.__name__], extraglobs={"dlstm": dlstm})
        assert (results.failed, results.attempted > 0) == (0, True), path


def test_the_metric_that_the_manual_adds_works(monkeypatch):
    example = {}
    exec(examples("contributing", "python")[0], example)
    monkeypatch.setattr("dlstm.tasks.metrics.METRICS", [*METRICS, example["MeanAbsoluteError"]])
    absolute, squared = (finish(trial_of(TINY_SINE | {"metric": name}, "stacked", epochs=1)) for name in ("mae", "mse"))
    assert 0.5 < absolute.test_score / squared.test_score**0.5 < 1


@pytest.mark.slow
def test_the_reference_is_up_to_date():
    for file, page in runpy.run_path(str(ROOT / "docs/generate_reference.py"))["PAGES"].items():
        assert (ROOT / "docs" / file).read_text(encoding="utf-8") == page(), "Run `make reference`."


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("page", ["contributing", "how-it-works"])
def test_the_source_files_that_a_page_names_exist(page):
    named = set(re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", PAGES[page].read_text(encoding="utf-8")))
    missing = {name for name in named if not any((base / name).exists() for base in (ROOT, ROOT / "harness/dlstm"))}
    assert missing <= {"harness/dlstm/tasks/metrics/mae.py"}


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        (["results"], [name for schema in schemas([]).values() for name in schema.names]),
        (["sweeps"], list(vars(TrainOptions()))),
        (["tasks", "tables"], [field.name for card in shipped(CARDS) for field in fields(find_card(card).kind)]),
    ],
)
def test_every_column_and_option_is_described(pages, names):
    text = "".join(PAGES[page].read_text(encoding="utf-8") for page in pages)
    assert [name for name in names if f"`{name}`" not in text] == []


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in SOURCES)
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []

"""The report, on a small folder of real trials."""

import base64
import html
import json
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import polars as pl
import pytest

import dlstm
from dlstm.analysis.query import named_queries
from dlstm.report import page as page_module
from dlstm.report.sections import task_grids
from dlstm.results.folder import DETAILS, TABLES
from dlstm.runner.api import plan_sweep
from helpers import FOLDERS, TINY_SINE, call, train_here

SWEEP = {
    "task": TINY_SINE,
    "params": 500,
    "seeds": 2,
    "train": {"epochs": 2},
    "architectures": ["bidirectional", "gated-feedback", {"family": "unconstrained", "delay": [0, 1]}],
    "search": {"trials": 10, "finalists": 1, "layers": [2, 3], "lookahead": [0, 1]},
}
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return train_here(plan_sweep(SWEEP), tmp_path_factory.mktemp("report") / "<script>$x^$ é")


@pytest.fixture(scope="module")
def page(results):
    return dlstm.report(results)


def plots(text):
    found = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]*)" alt="([^"]*)"', text)
    return {title: " ".join(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for svg, title in found}


def test_the_page_opens_with_answers_and_has_every_part(results, page):
    text, found = page.read_text(encoding="utf-8"), dlstm.compare(results)
    assert html.unescape(text).index(found.findings(found.table)[0]) < text.index("<img")
    drawn = plots(text)
    assert "bidirectional-1x" in drawn["Score against delay"]
    assert "lookahead" in drawn["The search"]
    assert found.table["architecture"][0] in drawn["The winner"]
    assert {"Score against cost", "Learning curves", "Has a full matrix become a stack?"} < set(drawn)
    assert any(title.startswith("Blocks of gated-feedback") for title in drawn)
    assert "<script" not in text
    assert not re.search(r'(src|href)="(?!data:|#)', text)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_browser_draws_every_plot(page, tmp_path):
    shutil.copy(page, tmp_path / "report.html")
    probe = "document.body.textContent = JSON.stringify([...frames[0].document.images].map(each => each.naturalWidth))"
    (tmp_path / "probe.html").write_text(f'<iframe src="report.html" onload="{probe}"></iframe>')
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
    options = ["--headless", "--no-sandbox", "--allow-file-access-from-files", f"--user-data-dir={tmp_path}", *offline]
    dom = subprocess.check_output([BROWSER, *options, "--dump-dom", tmp_path / "probe.html"], text=True, timeout=120)
    widths = json.loads(re.search(r"<body>(\[.*\])", dom)[1])
    assert len(widths) == page.read_text(encoding="utf-8").count("<img")
    assert min(widths) > 300


def test_a_grid_of_task_options_becomes_heat_maps(tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "_MOST_VARIANTS", 1)
    sweep = SWEEP | {"task": TINY_SINE | {"future": [0, 1], "gamma": [1, 2]}, "seeds": 1, "search": None}
    results = train_here(plan_sweep(sweep | {"architectures": ["stacked"]}), tmp_path)
    text = dlstm.report(results, variant="GAMMA=2").read_text(encoding="utf-8")
    assert all(f"{score:.3g}" in plots(text)["sine, over its options"] for score in results.trials["test_score"])
    assert "1 more variants" in text

    comparison = dlstm.compare(results)
    by_metric = replace(comparison, table=comparison.table.with_columns(metric=pl.col("task_gamma").cast(str)))
    assert [len(grid.tables[0].rows) for grid in task_grids(by_metric)] == [2, 2]  # metrics never share a table


def test_an_empty_an_all_failed_and_an_old_folder(tmp_path, capsys):
    empty = plan_sweep(SWEEP | {"search": None})
    empty.variants[0].listed.clear()
    assert "No trial has ended" in dlstm.report(train_here(empty, tmp_path / "empty")).read_text()
    failed = train_here(plan_sweep(SWEEP | {"train": {"learning_rate": 1e30}}), tmp_path / "failed")
    assert "The loss was not finite" in dlstm.report(failed).read_text()
    assert "No trial has a score" in call(capsys, "compare", failed.path)
    assert "No such" in call(capsys, "blocks", failed.path)
    old = FOLDERS / "format-1"
    assert "The winner" in plots(dlstm.report(old, tmp_path / "old.html").read_text(encoding="utf-8"))
    assert "layer 2 to 1" in call(capsys, "blocks", old)


def test_named_queries_answer_and_are_listed(results, capsys):
    def rows(name):
        return json.loads(call(capsys, "query", results.path, name, "--format", "json"))

    assert {name for name in named_queries() if not rows(name)} == {"failures"}
    assert [row["name"] for row in rows("queries")] == [*named_queries(), "queries", "tables"]
    assert {row["table"] for row in rows("tables")} == {*TABLES, "ranking"}
    assert sum(row["trials"] for row in rows("progress")) == len(results.trials)
    with pytest.raises(dlstm.SpecError, match="Did you mean 'best'"):
        rows("bset")


def test_tables_without_their_weights_are_still_reported(results, page, tmp_path):
    left_out = shutil.ignore_patterns("weights", "mlflow.db", "artifacts")
    bare = dlstm.Results(shutil.copytree(results.path, tmp_path / "bare", ignore=left_out))
    drawn, before = (plots(each.read_text(encoding="utf-8")) for each in (dlstm.report(bare), page))
    assert before.keys() - drawn.keys() == {"Has a full matrix become a stack?"}
    assert "recurrent matrix" not in drawn["The winner"]


def test_a_negative_metric_is_drawn_and_score_notes_are_among_the_answers(results, tmp_path):
    copy = shutil.copytree(results.path, tmp_path / "copy")
    for file in [*copy.glob("trials/*.parquet"), *copy.glob("epochs/*.parquet")]:
        table = pl.read_parquet(file, glob=False)
        table.with_columns(pl.col("^.*_score$").log10() * 10).write_parquet(file)
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"score_notes": {"sine": ["No <hail> in training."]}}))
    text = dlstm.report(copy).read_text(encoding="utf-8")
    assert "with a test mse of -" in text
    assert "\N{MINUS SIGN}" in plots(text)["Score against delay"]
    assert text.index("<dd>No &lt;hail&gt; in training.</dd>") < text.index("<img")


def test_trials_that_have_lost_their_other_rows_are_still_reported(results, tmp_path, capsys):
    copy = shutil.copytree(results.path, tmp_path / "copy")
    for table in DETAILS:
        shutil.rmtree(copy / table)
    call(capsys, "repair", copy, "--keep-trials")
    drawn = plots(dlstm.report(copy).read_text(encoding="utf-8"))
    assert set(drawn) == {"Score against delay", "Score against cost", "The winner", "The search"}

"""The report, the named queries and MLflow's view, on a small folder of real trials."""

import base64
import html
import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from xml.etree import ElementTree

import pytest

import dlstm
from dlstm.analysis.query import named_queries
from dlstm.results.folder import TABLES, Folder
from dlstm.runner.api import plan_sweep
from dlstm.tracking.artifacts import add_artifacts
from dlstm.tracking.blank import create_store
from dlstm.tracking.mirror import Mirror
from helpers import FOLDERS, TINY_SINE, call, table_text, train_here

SWEEP = {
    "task": TINY_SINE,
    "params": 500,
    "seeds": 2,
    "train": {"epochs": 2},
    "architectures": ["bidirectional", "gated-feedback", {"family": "unconstrained", "delay": [0, 1]}],
    "search": {"trials": 10, "finalists": 1, "layers": [2, 3], "lookahead": [0, 1]},
}
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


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
    monkeypatch.setattr("dlstm.report.page._MOST_VARIANTS", 1)
    sweep = SWEEP | {"task": TINY_SINE | {"future": [0, 1], "gamma": [1, 2]}, "seeds": 1, "search": None}
    results = train_here(plan_sweep(sweep | {"architectures": ["stacked"]}), tmp_path)
    text = dlstm.report(results, variant="GAMMA=2").read_text(encoding="utf-8")
    assert all(f"{score:.3g}" in plots(text)["sine, over its options"] for score in results.trials["test_score"])
    assert "1 more variants" in text


def test_an_empty_an_all_failed_and_an_old_folder(tmp_path, capsys):
    empty = plan_sweep(SWEEP | {"search": None})
    empty.variants[0].listed.clear()
    assert "No trial has ended" in dlstm.report(train_here(empty, tmp_path / "empty")).read_text()
    failed = train_here(plan_sweep(SWEEP | {"train": {"learning_rate": 1e30}}), tmp_path / "failed")
    assert "The loss was not finite" in dlstm.report(failed).read_text()
    assert "No trial has ended well" in call(capsys, "compare", failed.path)
    assert "No such" in call(capsys, "blocks", failed.path)
    old = FOLDERS / "format-1"
    assert "The winner" in plots(dlstm.report(old, tmp_path / "old.html").read_text(encoding="utf-8"))
    assert "layer 2 to 1" in call(capsys, "blocks", old)


def test_named_queries_answer_and_are_listed(results, capsys):
    def rows(name):
        return json.loads(call(capsys, "query", results.path, name, "--format", "json"))

    assert {name for name in named_queries() if not rows(name)} == {"failures"}
    assert [row["name"] for row in rows("queries")] == [*named_queries(), "queries", "tables"]
    assert {row["table"] for row in rows("tables")} == set(TABLES)
    assert sum(row["trials"] for row in rows("progress")) == len(results.trials)
    with pytest.raises(dlstm.SpecError, match="Did you mean 'best'"):
        rows("bset")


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
                )
                for run in runs
            }
        )
        assert len(runs) == len(copy.trials) + 5 + 1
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


def test_tables_without_their_weights_are_still_reported_and_mirrored(results, page, tmp_path):
    left_out = shutil.ignore_patterns("weights", "mlflow.db", "artifacts")
    bare = dlstm.Results(shutil.copytree(results.path, tmp_path / "bare", ignore=left_out))
    drawn, before = (plots(each.read_text(encoding="utf-8")) for each in (dlstm.report(bare), page))
    assert before.keys() - drawn.keys() == {"Has a full matrix become a stack?"}
    assert "recurrent matrix" not in drawn["The winner"]
    (mirror := Mirror(bare, None)).catch_up()
    add_artifacts(mirror)
    assert not mirror.client.search_logged_models([mirror.experiment])


def test_a_store_from_the_cache_equals_a_new_one_and_names_no_other_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    dumps = []
    for name in "first", "second":
        (folder := Folder(tmp_path / name)).path.mkdir()
        monkeypatch.chdir(folder.path)
        create_store(folder)
        monkeypatch.setattr("mlflow.MlflowClient", None)  # so the second must be a copy
        with closing(sqlite3.connect(folder.mlflow_store)) as store:
            dumps.append("\n".join(store.iterdump()))
    assert dumps[0].replace("/first/", "/second/") == dumps[1]
    assert b"/first/" not in folder.mlflow_store.read_bytes()

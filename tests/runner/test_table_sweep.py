"""`dlstm sweep TABLE --target COLUMN`, which needs no sweep file."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

from dlstm.analysis.evidence import HAS_EXTRAS
from dlstm.cluster.upload import Upload
from dlstm.results.folder import Folder
from dlstm.runner.api import plan_sweep, read_spec
from dlstm.support.errors import DlstmError
from helpers import call, table_text
from in_process import ScriptedPool, drive
from tables import hourly


@pytest.fixture(autouse=True)
def table_in_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my data.csv").write_text(table_text(400))


def table_plan(*settings, table="my data.csv", folder=None):
    return plan_sweep(table, settings, target="y", folder=folder)


def test_a_table_gets_both_baselines_the_tapped_series_and_a_search():
    [variant] = table_plan().variants
    architectures = [config.architecture for config in variant.listed]
    assert [each.lookahead for each in architectures if each.family == "tapped"] == [1, 2, 4, 8, 16, 32]
    others = [(each.family, each.layers, each.lookahead) for each in architectures if each.family != "tapped"]
    assert others == [
        ("unconstrained", 1, 0),
        ("stacked", 2, 0),
        ("bidirectional", 1, None),
        ("bidirectional", 2, None),
    ]
    assert variant.space is not None


def test_the_command_and_the_stored_sweep_resume_the_default_folder(capsys):
    out = Path("runs/my data")
    first = drive(table_plan(), out, ScriptedPool(lambda spec, epoch: 1.0, epochs=1, limit=2))
    assert len(first.trials) == 2
    assert "tapped" in call(capsys, "sweep", "./my data.csv", "--target", "y", "--dry-run")
    with pytest.raises(DlstmError, match="runs/my data holds results for 'y'"):
        call(capsys, "sweep", "my data.csv", "--target", "x", "--dry-run")
    stored = plan_sweep(out / "sweep.yaml", folder=Folder(out))
    assert stored.variants[0].listed == table_plan().variants[0].listed


def test_a_block_study_has_the_finalist_to_work_on():
    results = drive(table_plan("seeds=1"), Path("out"), ScriptedPool(lambda spec, epoch: 1.0, epochs=1))
    assert set(results.trials.filter(HAS_EXTRAS)["origin"]) == {"search", "finalist"}


def test_submit_sends_the_table():
    assert list(Upload(*read_spec("my data.csv", [], "y"), []).files) == [Path("my data.csv")]


@pytest.mark.parametrize(
    ("settings", "context"),
    [
        (["architectures.0.lookahead=[8, 11, 12]"], 32),
        (["architectures.0.lookahead=[32, 64]"], 64),
        (["search.lookahead=[0, 40]"], 40),
        (["architectures.0.lookahead=64", "task.context=100"], 100),
    ],
)
def test_windows_reach_as_far_as_the_longest_lookahead(settings, context):
    assert table_plan(*settings).variants[0].task.context == context


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["my data.csv"], "is a table. .*: dlstm sweep 'my data.csv' --target COLUMN"),
        (["parts"], "is a table"),
        (["data.txt"], "is a table"),
        (["quickstart", "--target", "y"], "--target = 'y': goes with a table, and this is a sweep"),
        (["sweep.yaml", "--target", "y"], "goes with a table"),
        (["lost.csv", "--target", "y"], "table = 'lost.csv': no such file"),
        (["my data.csv", "--target", "ski"], "Did you mean 'sky'"),
    ],
)
def test_mistakes_are_named(capsys, arguments, message):
    Path("parts/year=2024").mkdir(parents=True)
    Path("data.txt").write_text(table_text(10))
    with pytest.raises(DlstmError, match=message):
        call(capsys, "sweep", *arguments, "--dry-run")


def several_series(column):
    return pl.concat([hourly(100, seed).with_columns(pl.lit(f"s{seed}").alias(column)) for seed in range(3)])


@pytest.mark.parametrize(
    "content",
    [
        several_series("sensor").sort("time").write_csv(),
        several_series("Bob's unit: #").sort("time").write_csv(),
        several_series("no").sort("time").write_csv(),
        hourly(100).with_columns(y=pl.int_range(100) % 3).write_csv(),
        table_text(100) + "n. a.,sun,1\n",
        table_text(100).replace("fog", "brumé").encode("cp1252"),
        "x;y\n" + "".join(f"{1 + row % 7},234;{row % 31}\n" for row in range(100)),
    ],
    ids=["sequence", "a name with signs", "a name like false", "target_type", "missing", "encoding", "decimal"],
)
def test_the_advice_of_a_refusal_works_when_pasted(content):
    Path("odd.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(DlstmError) as refusal:
        table_plan(table="odd.csv")
    advice = re.search(r"--set (.*?)(\)|\.$)", str(refusal.value))[1]
    assert table_plan(*shlex.split(advice), table="odd.csv").variants

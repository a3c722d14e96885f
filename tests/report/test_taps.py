"""Taps in the report, in `dlstm blocks` and in MLflow's runs, for a target that is the input two steps ahead."""

import numpy as np
import polars as pl
import pytest

import dlstm
from dlstm.runner.api import plan_sweep
from dlstm.tracking.runs import configuration_run
from helpers import call, train_here
from report.test_report import plots

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taps")
    x = np.random.default_rng(0).standard_normal(1502)
    pl.DataFrame({"x": x[:-2], "y": x[2:]}).write_csv(folder / "table.csv")
    task = {"name": "table", "path": str(folder / "table.csv"), "target": "y", "context": 4, "window": 16}
    architectures = [{"family": "tapped", "width": 4, "lookahead": [0, 1, 4], "input_taps": 2}]
    sweep = {"task": task, "seeds": 2, "train": {"epochs": 5, "learning_rate": 0.03}, "architectures": architectures}
    return train_here(plan_sweep(sweep), folder / "out")


def test_the_pictures_show_the_delay_lines_the_series_and_the_use_of_each_tap(results):
    drawn = plots(dlstm.report(results, cost="wait").read_text(encoding="utf-8"))
    assert all(text in drawn["The winner"] for text in ("delay line: 2 input taps", "delay line: 5 output taps"))
    assert all(text in drawn["Score against delay"] for text in ("the series", "the need lies here"))
    assert "lookahead (steps)" in drawn["Score against cost"]
    assert all(
        f"{line} taps: rise in loss" in drawn["Taps of tapped-1x4-d4-input_taps:2"] for line in ("input", "output")
    )


def test_blocks_lists_every_tap_of_the_best_network(results, capsys):
    [taps] = dlstm.Blocks(results).taps(most=1)
    output = taps.table.filter(line="output")
    assert output["offset"].to_list() == [0, 1, 2, 3, 4]
    most_used = output.sort("ablation")["offset"][-1]
    assert most_used in (1, 2, 3)
    assert f"relies most on what has seen up to {most_used}" in call(capsys, "blocks", results.path)


def test_a_configurations_run_has_its_taps(results):
    [taps] = dlstm.Blocks(results).taps(most=1)
    run = configuration_run(taps.row, results.trials.row(0, named=True), [], taps.table.to_dicts(), "name")
    assert (run.params["input_taps"], run.params["output_taps"]) == ("2", "5")
    assert "taps/output/2/ablation" in {point.name for point in run.metrics}

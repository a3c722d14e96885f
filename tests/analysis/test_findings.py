"""The winner, the cheapest network and the intervals behind them, on made-up scores whose truth is known."""

import numpy as np
import pytest

import dlstm
from analysis.made_up import errors, folder, network, rows_of, series
from dlstm.trained.saved import find_trial
from helpers import call

STREAMING_AND_NOT = {
    "bidirectional": {"scores": [0.1] * 3, "params": 10},
    "late": {"scores": [0.2] * 3, "params": 30, "lookahead": 8, "pattern": "a"},
    "early": {"scores": [0.3] * 3, "params": 20, "lookahead": 2, "pattern": "b"},
    "poor": {"scores": [0.4] * 3, "params": 40, "lookahead": 2, "pattern": "c"},
}


def text_of(path, **options):
    comparison = dlstm.compare(path, **options)
    return " ".join(comparison.findings(comparison.table))


@pytest.mark.slow
@pytest.mark.parametrize(("seed_noise", "part_noise", "seed_by_part_noise"), [(0, 0, 1), (0.1, 0.5, 1), (1, 0, 0.5)])
def test_intervals_cover_95_percent_whichever_noise_is_largest(tmp_path, seed_noise, part_noise, seed_by_part_noise):
    rng, configs = np.random.default_rng(0), {}
    for variant in range(500):
        for name in "ab":
            cells = rng.normal(0, seed_noise, (3, 1)) + rng.normal(0, part_noise, 12)
            cells += rng.normal(0, seed_by_part_noise, (3, 12))
            scores = cells.mean(axis=1)
            columns = {"variant": str(variant), "architecture": name, "parts": (cells - scores[:, None]).tolist()}
            configs[f"{name}-{variant}"] = {"scores": scores.tolist(), **columns}
    table = dlstm.compare(folder(tmp_path, configs), baseline="b").table.filter(architecture="a")
    assert 0.935 < (table["verdict"] == "cannot be told apart").mean() < 0.98


def test_parts_of_other_positions_are_not_paired(tmp_path):
    luck = [0.1, -0.1] * 2
    configs = {"a": {"scores": [0.5] * 3, "parts": luck * 5, "positions": 90}}
    configs["same"] = {"scores": [0.55] * 3, "parts": luck * 5, "positions": 90}
    configs["old"] = {"scores": [0.55] * 3, "parts": luck, "positions": 450}
    rows = rows_of(errors(tmp_path, configs))
    assert (rows["same"]["verdict"], rows["old"]["verdict"]) == ("worse", "cannot be told apart")


def test_the_seeds_of_a_resumed_folder_are_resampled_by_their_finer_parts(tmp_path):
    luck = [0.1, -0.1] * 10
    configs = {"a": {"scores": [0.5] * 3, "parts": luck}, "b": {"scores": [0.55] * 2, "parts": luck}}
    configs["earlier"] = {"scores": [0.55], "parts": [0.0], "positions": 1800, "seed": 3}
    configs["earlier"] |= {"config": "b", "architecture": "b"}
    row = rows_of(errors(tmp_path, configs))["b"]
    assert (row["seeds"], row["test_positions"], row["verdict"]) == (3, 1800, "worse")


@pytest.mark.parametrize("best", [1e-1, 1e-3, 1e-6])
def test_a_network_4_db_worse_never_passes_as_equal(tmp_path, best):
    path = errors(tmp_path, {"best": [best] * 3, "cheap": {"scores": [best * 10**0.4] * 3, "params": 0}})
    assert rows_of(path)["cheap"]["within_margin"] == "no"
    assert "Nothing cheaper is shown to be within" in text_of(path)


def test_the_cheapest_must_be_shown_to_be_within_the_margin(tmp_path, capsys):
    configs = {"best": {"scores": [0.1] * 3, "params": 40}, "near": {"scores": [0.102] * 3, "params": 30}}
    configs["noisy"] = {"scores": [0.09, 0.103, 0.116], "params": 20}
    configs["lucky"] = {"scores": [0.12] * 3, "valid_score": 0.104, "params": 10}  # within it on validation alone
    path = errors(tmp_path, configs)
    text = text_of(path, margin="5%")
    assert "within a margin of 5% of the best is near: 30 against 40" in text
    assert "too few seeds to tell whether noisy is within the margin" in text
    [near] = [line for line in call(capsys, "compare", path, "--margin", "5%").splitlines() if "0.102" in line]
    assert "worse" not in near


@pytest.mark.parametrize(("time", "cheapest", "front"), [(0.96, "best", ["best"]), (0.8, "near", ["best", "near"])])
def test_timing_noise_makes_no_network_cheaper(tmp_path, time, cheapest, front):
    configs = {"best": {"scores": [0.1] * 3, "forward_us": 1.0}, "near": {"scores": [0.101] * 3, "forward_us": time}}
    [answer] = dlstm.answers(errors(tmp_path, configs, processor="one"))
    assert (answer["cheapest"], answer["pareto_front"]) == (cheapest, front)


def test_a_bidirectional_network_pushes_no_streaming_one_off_the_front(tmp_path):
    rows = rows_of(errors(tmp_path, STREAMING_AND_NOT))
    assert [name for name, row in rows.items() if row["pareto"]] == ["bidirectional", "late", "early"]


def test_max_lookahead_ranks_only_what_can_stream_that_soon(tmp_path, capsys):
    path = errors(tmp_path, STREAMING_AND_NOT)
    rows = rows_of(path, max_lookahead=2, baseline="bidirectional")
    assert [(name, row["rank"], row["verdict"]) for name, row in rows.items()] == [
        ("early", 1, "worse"),
        ("poor", 2, "worse"),
    ]
    text = call(capsys, "compare", path, "--max-lookahead", "7")
    assert all(part in text for part in ("early ranks first", "The best streaming network, early, is worse than"))


def test_max_lookahead_leaves_the_need_for_lookahead_as_it_is(tmp_path):
    path = errors(tmp_path, series("tapped", {0: 0.5, 2: 0.5, 4: 0.1, 8: 0.1}))
    assert "up to 8, 4 is enough, and at least 3 is needed" in text_of(path, max_lookahead=2)


def test_export_takes_the_best_that_can_stream_and_refuses_any_other(tmp_path):
    path = errors(tmp_path, STREAMING_AND_NOT)
    assert [find_trial(path, "best", most)[1] for most in (None, 8, "7")] == [1, 4, 7]
    assert find_trial(path, 5, 8)[1] == 5
    for trial in 1, 5:
        with pytest.raises(dlstm.SpecError, match="cannot stream with a lookahead of 7"):
            dlstm.export(path, trial, max_lookahead=7)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"max_lookahead": 1}, "Use 2 or more"), ({"max_lookahead": -1}, "max_lookahead"), ({"reach": "nan"}, "reach")],
)
def test_mistaken_limits(tmp_path, options, message):
    with pytest.raises(dlstm.SpecError, match=message):
        dlstm.compare(errors(tmp_path, STREAMING_AND_NOT), **options)


@pytest.mark.parametrize(
    ("options", "claim"),
    [
        (["--reach", "0.35"], "shown to reach a test mse of 0.35 is bidirectional: 10 in parameters."),
        (["--reach", "0.35", "--max-lookahead", "8"], "shown to reach a test mse of 0.35 is early: 20"),
        (["--reach", "0.31", "--max-lookahead", "8"], "is late: 30 in parameters.\n  early may or may not reach it."),
        (["--reach", "0.35", "--cost", "wait"], "is early: 2 in lookahead"),
        (["--reach", "0.01"], "is shown to reach a test mse of 0.01."),
    ],
)
def test_reaching_a_score_needs_the_whole_interval(tmp_path, capsys, options, claim):
    assert claim in call(capsys, "compare", errors(tmp_path, STREAMING_AND_NOT, parts=[0.05, -0.05] * 10), *options)


def test_the_report_takes_the_options_of_compare(tmp_path):
    path = errors(tmp_path, network("stacked", 0.11) | network("tapped", 0.1, lookahead=4))
    [answer] = dlstm.answers(path, baseline="stacked", margin="50%", cost="wait")
    assert [row["verdict"] for row in answer["ranking"]] == ["better", "baseline"]
    assert (answer["cheapest"], answer["lookahead"]["enough"]) == ("stacked-1x48", 0)

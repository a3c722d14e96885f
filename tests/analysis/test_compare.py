"""Comparisons, on made-up scores whose truth is known."""

import io

import numpy as np
import polars as pl
import pytest
from scipy import stats

import dlstm
from analysis.made_up import folder, rows_of
from helpers import call


def test_intervals_are_students_and_welchs(tmp_path):
    a, b = [0.91, 0.93, 0.90], [0.80, 0.88, 0.83, 0.86, 0.79]
    row = rows_of(folder(tmp_path, {"a": a, "b": b}), baseline="B")["a"]
    assert (row["test_low"], row["test_high"]) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(welch)
    assert (row["baseline"], row["verdict"]) == ("b", "better")


@pytest.mark.slow
def test_intervals_cover_the_truth_with_three_seeds_and_a_finite_test_set(tmp_path):
    rng, configs = np.random.default_rng(0), {}
    for variant in range(600):
        for name, sd in ("a", 0.01), ("b", 0.02):
            luck = rng.normal(0, 0.1, 20)  # of this network on these test sequences, whatever the seed
            scores = rng.normal(0.5 + luck.mean(), sd, 3).tolist()
            columns = {"variant": str(variant), "architecture": name, "parts": (luck - luck.mean()).tolist()}
            configs[f"{name}-{variant}"] = {"scores": scores, **columns}
    table = dlstm.compare(folder(tmp_path, configs), baseline="b").table.filter(architecture="a")
    assert 0.93 < (table["verdict"] == "cannot be told apart").mean() < 0.98


def test_what_two_networks_share_on_the_test_set_cancels(tmp_path):
    parts = [0.2, -0.2] * 10
    configs = {"a": {"scores": [0.61] * 3, "parts": parts}, "b": {"scores": [0.6] * 3, "parts": parts}}
    configs["c"] = {"scores": [0.6] * 3, "parts": parts[::-1]}
    rows = rows_of(folder(tmp_path, configs))
    assert (rows["b"]["verdict"], rows["c"]["verdict"]) == ("worse", "cannot be told apart")
    truth = stats.ttest_1samp(np.subtract(parts[::-1], parts) - 0.01, 0).confidence_interval()
    assert (rows["c"]["difference_low"], rows["c"]["difference_high"]) == pytest.approx(truth)


@pytest.mark.parametrize(("margin", "answer"), [(0.03, "yes"), ("4%", "yes"), (0.02, "undecided"), ("1 %", "no")])
@pytest.mark.parametrize("maximize", [True, False])
def test_a_margin_needs_the_whole_interval(tmp_path, margin, answer, maximize):
    best = np.array([0.799, 0.8, 0.801])
    scores = {"best": best, "near": best + (-0.02 if maximize else 0.02)}
    path = folder(tmp_path, {name: {"scores": each.tolist(), "maximize": maximize} for name, each in scores.items()})
    assert rows_of(path, margin=margin)["near"]["within_margin"] == answer


def test_the_front_and_the_cheapest_against_brute_force(tmp_path):
    rng = np.random.default_rng(1)
    points = {f"n{n}": (rng.integers(50, 70) / 100, int(rng.integers(1, 99))) for n in range(60)}
    path = folder(tmp_path, {name: {"scores": [s, s], "params": cost} for name, (s, cost) in points.items()})
    found = dlstm.compare(path, margin=0.155)
    front = {p for p in points.values() if not any(q != p and q[0] >= p[0] and q[1] <= p[1] for q in points.values())}
    assert {points[name] for name in found.table.filter("pareto")["architecture"]} == front
    best = max(score for score, _ in points.values())
    cheapest = min(cost for score, cost in points.values() if score >= best - 0.155)
    assert f": {cheapest} against" in " ".join(found.findings(found.table))


def test_times_are_compared_on_one_processor(tmp_path):
    timed = {"a": (0.9, 5.0, "slow"), "b": (0.8, 4.0, "slow"), "c": (0.7, 0.1, "fast")}
    path = folder(tmp_path, {n: {"scores": [s, s], "forward_us": t, "processor": p} for n, (s, t, p) in timed.items()})
    found = dlstm.compare(path)
    assert found.table.select("forward_us", "pareto").rows() == [(5, True), (4, True), (None, False)]
    assert "on slow only, where there are none for c" in " ".join(found.findings(found.table))


def test_grouping_never_averages_configurations(tmp_path):
    configs = {f"a{rate}": {"scores": [rate] * 2, "learning_rate": rate, "architecture": "a"} for rate in (0.1, 0.2)}
    path = folder(tmp_path, configs | {"b": {"scores": [0.5, 0.5], "learning_rate": 0.1}})
    assert dlstm.compare(path, by=["Learning_Rate", "size"]).table.select("group", "rank", "name").rows() == [
        ("task, learning_rate=0.1", 1, "b"),
        ("task, learning_rate=0.1", 2, "a learning_rate=0.1"),
        ("task, learning_rate=0.2", 1, "a learning_rate=0.2"),
    ]


def test_one_seed_and_failures_are_said_plainly(tmp_path):
    found = dlstm.compare(folder(tmp_path, {"a": [0.5], "b": [0.4, 0.41], "c": [0.9, None], "d": [None]}))
    assert found.table["verdict"].to_list() == ["baseline", "too few seeds", "too few seeds", None]
    text = " ".join(found.findings(found.table))
    assert all(part in text for part in ("one for a and c", "diverged or failed: c and d"))
    assert "told apart" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "z"}, "Use one of: a"),
        ({"by": "seed"}, "differs"),
        ({"margin": "0,3"}, "5%"),
        ({"cost": "$"}, "flops"),
    ],
)
def test_mistakes(tmp_path, options, message):
    with pytest.raises(dlstm.SpecError, match=message):
        dlstm.compare(folder(tmp_path, {"a": [0.5, 0.6]}), **options)


def test_formats_keep_text_as_text(tmp_path, capsys):
    path = folder(tmp_path, {"=a|b_%\\x": [0.5, 0.6], "c": [0.4, 0.6]}, label="<b>&[red]")
    table = pl.read_csv(io.StringIO(call(capsys, "compare", path, "--format", "csv")))
    assert table.select("architecture", "test_score").rows() == [("'=a|b_%\\x", 0.55), ("c", 0.5)]
    assert r"| =a\|b\_%\\x |" in call(capsys, "compare", path, "--format", "markdown")
    assert r"& =a\textbar{}b\_\%\textbackslash{}x &" in call(capsys, "compare", path, "--format", "LaTeX")
    assert all(part in call(capsys, "compare", path) for part in ("<b>&[red]", "0.55 ± 0.64", "cannot be told apart"))


@pytest.mark.parametrize(
    ("scores", "maximize", "warned"),
    [
        ([0.5 + 1e-12] * 3, True, True),
        ([0.5, 0.5, 0.6], True, True),
        ([0.6, 0.61, 0.62], True, False),
        ([0.6], True, False),
        ([0.6, 0.61, 0.62], False, True),
        ([0.3, 0.31, 0.32], False, False),
    ],
)
def test_a_ranking_that_does_not_beat_a_constant_answer_says_so(tmp_path, scores, maximize, warned):
    found = dlstm.compare(folder(tmp_path, {"a": {"scores": scores, "trivial_score": 0.5, "maximize": maximize}}))
    assert ("constant answer" in found.findings(found.table)[0]) == warned


@pytest.mark.parametrize(("score", "warned"), [(-2.0 + 1e-9, True), (-2.0 - 1e-9, True), (-1.9, False)])
def test_rounding_is_no_gain_over_a_negative_constant_score(tmp_path, score, warned):
    found = dlstm.compare(folder(tmp_path, {"a": [score] * 2}, trivial_score=-2.0, parts=[0.0] * 9))
    assert ("constant answer" in found.findings(found.table)[0]) == warned


@pytest.mark.parametrize(
    ("maximize", "constant", "score", "positions", "margin"),
    [
        (True, 0.5, 0.9, 100_000, 0.004),
        (True, 0.5, 0.9, 1600, 0.02),  # a small test set could not show anything to be within 1%
        (True, 0.5, 0.7, 100, 0.02),
        (False, 1e6, 2e5, 1600, 4e4),
        (False, 1e-6, 2e-7, 1600, 4e-8),
        (True, 0.5, 0.998, 100_000, 0.001),  # half of the error that is left
        (True, 0.5, 1.0, 100_000, 0),
        (False, 2.0, 0.0005, 1600, 0.00025),
        (False, 0.0, -30.0, 100, 0.3),  # an error in decibels
        (True, 10.0, 50.0, 100, 0.4),  # a score with no upper limit
        (True, -3.0, -1.0, 100_000, 0.02),  # a log-likelihood
    ],
)
def test_the_default_margin_fits_a_metric_of_any_range(tmp_path, maximize, constant, score, positions, margin):
    task = {"maximize": maximize, "trivial_score": constant, "parts": [0.0] * 2, "positions": positions // 2}
    assert rows_of(folder(tmp_path, {"a": [score] * 2}, **task))["a"]["margin"] == pytest.approx(margin)


def test_a_bidirectional_network_is_the_dearest_to_stream_and_a_failing_one_is_off_the_front(tmp_path):
    configs = {"bidirectional": [0.9] * 2, "a": {"scores": [0.8] * 2, "lookahead": 9}}
    configs["b"] = {"scores": [0.7, None], "lookahead": 0}
    table = dlstm.compare(folder(tmp_path, configs), cost="wait").table
    assert table["pareto"].to_list() == [True, True, False]


def test_a_failed_trial_that_was_run_again_no_longer_counts(tmp_path):
    configs = {"first attempt": {"scores": [None] * 2, "status": "failed", "config": "a", "architecture": "a"}}
    configs |= {"a": [0.9, 0.9], "b": [0.5, 0.5], "c": {"scores": [None], "status": "failed"}}
    table = dlstm.compare(folder(tmp_path, configs)).table
    assert table.select("architecture", "complete", "seeds").rows() == [("a", 2, 2), ("b", 2, 2), ("c", 0, 1)]


@pytest.mark.parametrize(("option", "mistake"), [("by", "seed"), ("by", "nothing"), ("baseline", "z"), ("cost", "$")])
def test_every_value_that_a_message_offers_is_taken(tmp_path, option, mistake):
    path = folder(tmp_path, {"a-1": [0.5, 0.6], "b-1": [0.4, 0.6]})
    with pytest.raises(dlstm.SpecError) as refusal:
        dlstm.compare(path, **{option: mistake})
    offered = str(refusal.value).partition("Use one of: ")[2].removesuffix(".").split(", ")
    assert {len(dlstm.compare(path, **{option: value}).table) for value in offered} == {2}


def test_the_advice_to_show_all_rows_does(tmp_path, capsys):
    path = folder(tmp_path, {"first": [0.9, 0.9], "second": [0.5, 0.5], "third": [0.1, 0.1]})
    assert "--top 3 shows them all" in call(capsys, "compare", path, "--top", "1")
    assert "third" in call(capsys, "compare", path, "--top", "3")


@pytest.mark.parametrize("form", ["table", "csv", "markdown", "latex"])
def test_score_notes_stand_with_the_scores_in_every_format(tmp_path, capsys, form):
    note = "Training never sees the class hail, which 12 test rows have."
    path = folder(tmp_path, {"a": [0.5, 0.6]}, score_notes=[note])
    assert call(capsys, "compare", path, "--format", form).count(note) == 1

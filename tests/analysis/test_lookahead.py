"""How much lookahead a task needs, on made-up errors whose truth is known."""

import json
from typing import get_args

import pytest

import dlstm
from analysis.made_up import errors, network, series
from dlstm.analysis.lookahead import Doubt
from dlstm.analysis.unsettled import Reason
from dlstm.cli.summary import print_summary
from helpers import ROOT, call

NEEDS_11 = {0: 0.5, 1: 0.5, 2: 0.5, 4: 0.49, 8: 0.49, 16: 0.092, 32: 0.09}


def answer_for(path, configs, **options):
    [answer] = dlstm.answers(errors(path, configs, **options))
    return answer


def reasons(answer):
    return [point["reason"] for point in answer["unsettled"]]


@pytest.mark.parametrize(
    ("scores", "at_least", "enough", "headline", "still_open"),
    [
        (NEEDS_11, 9, 16, "up to 32, 16 is enough, and at least 9 is needed.", ["gap"]),
        ({0: 0.5, 1: 0.1, 2: 0.099, 4: 0.1}, 1, 1, "up to 4, 1 is needed and is enough.", []),
        ({0: 0.1, 8: 0.099, 32: 0.11}, 0, 0, "up to 32, 0 is enough.", []),
        ({0: 0.5, 1: 0.3, 2: 0.1}, 2, 2, "up to 2, 2 is needed and is enough.", ["longest lookahead"]),
        ({0: 0.1, 1: 0.5, 2: 0.099}, 0, 0, "up to 2, 0 is enough.", []),
        ({4: 0.1, 8: 0.1}, 0, 4, "up to 8, 4 is enough, but none is shown to be needed.", ["gap"]),
    ],
)
def test_a_tapped_series_gives_the_range(tmp_path, scores, at_least, enough, headline, still_open):
    answer = answer_for(tmp_path, series("tapped", scores))
    assert answer["lookahead"] == {"at_least": at_least, "enough": enough}
    assert answer["longest_lookahead"] == max(scores)
    assert f"Of the lookaheads {headline}" in answer["sentences"]
    assert reasons(answer) == still_open


def test_a_difference_within_the_noise_shows_no_need(tmp_path):
    answer = answer_for(tmp_path, series("tapped", {0: 0.63, 4: 0.64, 8: 0.59, 16: 0.62}, spread=0.1))
    assert answer["lookahead"] == {"at_least": 0, "enough": 8}
    assert "Of the lookaheads up to 16, 8 is enough, but none is shown to be needed." in answer["sentences"]
    assert "too few seeds to tell whether a lookahead of 0 or 4 is enough" in answer["unsettled"][0]["text"]


def test_a_need_ends_at_the_first_lookahead_that_is_not_shown_to_fall_short(tmp_path):
    configs = series("tapped", {0: 0.5, 2: 0.5, 4: 0.1, 8: 0.11}) | series("tapped", {1: 0.3}, spread=0.2)
    assert answer_for(tmp_path, configs)["lookahead"] == {"at_least": 1, "enough": 4}


@pytest.mark.parametrize(
    ("configs", "at_least", "doubt"),
    [
        (series("unconstrained", {0: 0.5, 4: 0.5, 8: 0.52, 16: 0.69, 32: 0.99}), 0, "gets worse"),
        (series("unconstrained", {0: 0.5, 1: 0.3, 2: 0.3, 16: 0.6}), 1, "gets worse"),
        (series("unconstrained", {0: 0.5, 1: 0.5}) | series("unconstrained", {2: 0.7}, spread=0.25), 0, "gets worse"),
        (series("unconstrained", {0: 0.5, 4: 0.5, 16: 0.5, 32: 0.51}), 0, "flat"),
        (series("unconstrained", {0: 0.5, 1: 0.5, 2: 0.5}) | network("bidirectional", 0.1), 0, "behind the Bi-LSTM"),
        (series("unconstrained", {0: 1.0, 1: 1.01, 2: 1.0}) | network("bidirectional", 0.1), 0, "learned nothing"),
    ],
)
def test_a_plain_series_that_may_have_failed_to_train_shows_nothing_to_be_enough(tmp_path, configs, at_least, doubt):
    answer = answer_for(tmp_path, configs)
    assert answer["lookahead"] == {"at_least": at_least, "enough": None}
    assert answer["series"]["doubt"] == doubt
    assert "is enough" not in " ".join(answer["sentences"])
    assert "family: tapped" in answer["unsettled"][0]["command"]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({0: 0.5, 2: 0.5, 4: 0.1, 8: 0.1, 16: 0.11}, (3, 4)),
        ({0: 0.1, 1: 0.1, 2: 0.1}, (0, 0)),
        ({0: 0.5, 8: 0.1}, (1, 8)),
    ],
)
def test_a_plain_series_that_holds_its_score_is_believed(tmp_path, scores, expected):
    assert tuple(answer_for(tmp_path, series("unconstrained", scores))["lookahead"].values()) == expected


def test_a_tapped_series_displaces_a_longer_plain_one_and_starts_from_the_stacked_baseline(tmp_path):
    plain = series("unconstrained", {1: 0.5, 2: 0.5, 4: 0.5, 8: 0.55, 16: 0.69, 32: 0.99})
    tapped = series("tapped", {8: 0.5, 16: 0.09, 32: 0.09})
    answer = answer_for(tmp_path, network("stacked", 0.5) | network("stacked", 0.4, layers=2) | plain | tapped)
    members = [row["architecture"] for row in answer["series"]["members"]]
    assert members == ["stacked-1x48", *tapped]
    assert len({name.split("-")[1] for name in members}) > 1  # their widths differ
    assert answer["lookahead"] == {"at_least": 9, "enough": 16}


@pytest.mark.parametrize(
    "other",
    [
        network("skip", 0.02, lookahead=3),
        network("tapped", 0.02, lookahead=3, params=40_000),
        network("tapped", 0.02, lookahead=3, input_taps=2),
        network("tapped", 0.02, lookahead=3, columns={"max_epochs": 99}),
        network("tapped", 0.02, lookahead=3, columns={"learning_rate": 0.5, "origin": "finalist"}),
    ],
)
def test_a_network_that_differs_in_more_than_lookahead_is_left_out_of_the_series(tmp_path, other):
    answer = answer_for(tmp_path, series("tapped", {0: 0.5, 1: 0.1, 2: 0.1, 4: 0.1}) | other)
    assert answer["lookahead"] == {"at_least": 1, "enough": 1}
    assert any("differs from these networks in more than its lookahead" in each for each in answer["sentences"])


def test_networks_that_each_picked_a_learning_rate_form_a_series(tmp_path):
    configs = series("tapped", {0: 0.5, 2: 0.1}, columns={"learning_rate": 0.01})
    configs |= series("tapped", {1: 0.1}, columns={"learning_rate": 0.003})
    assert answer_for(tmp_path, configs)["lookahead"] == {"at_least": 1, "enough": 1}


def test_one_tapped_finalist_does_not_displace_the_listed_series(tmp_path):
    found = network("tapped", 0.1, lookahead=3, columns={"origin": "finalist"})
    answer = answer_for(tmp_path, series("unconstrained", {0: 0.5, 1: 0.1, 2: 0.1, 4: 0.1}) | found)
    assert (answer["lookahead"]["enough"], answer["longest_lookahead"]) == (1, 4)


def test_a_far_better_bidirectional_network_stands_beside_the_lookahead(tmp_path):
    answer = answer_for(tmp_path, series("tapped", {0: 0.5, 8: 0.5, 32: 0.5}) | network("bidirectional", 0.1))
    headline = answer["sentences"].index("Of the lookaheads up to 32, 0 is enough.")
    assert answer["sentences"][headline + 1].startswith("The Bi-LSTM bidirectional-1x33 is far better")
    assert answer["series"]["bidirectional_far_better"]
    assert (answer["bidirectional_gap"]["verdict"], reasons(answer)) == ("worse", ["longest lookahead"])


def test_a_tapped_series_that_gets_worse_keeps_its_answer_and_says_so(tmp_path):
    answer = answer_for(tmp_path, series("tapped", {0: 0.5, 4: 0.1, 32: 0.4}))
    assert (answer["lookahead"]["enough"], answer["series"]["got_worse"]) == (4, [32])
    assert any("gets worse at lookahead 32" in sentence for sentence in answer["sentences"])


def test_no_lookahead_that_is_behind_a_constant_answer_is_enough_whatever_the_margin(tmp_path):
    [answer] = dlstm.answers(errors(tmp_path, series("tapped", {0: 1.02, 4: 0.9, 8: 0.9})), margin=0.5)
    assert answer["lookahead"]["enough"] == 4


@pytest.mark.parametrize("recorded", [True, False])
def test_a_gain_within_the_test_sets_sampling_error_names_no_winner_and_no_lookahead(tmp_path, recorded):
    luck = [0.2, -0.2] * 10  # which the seeds share, so that their interval alone would miss it
    constant_parts = [1.0] * 20 if recorded else None
    answer = answer_for(tmp_path, series("tapped", {0: 1.0, 4: 0.95}), parts=luck, constant_parts=constant_parts)
    assert (answer["best"], answer["lookahead"], answer["cheapest"], answer["pareto_front"]) == (None, None, None, [])
    assert [sentence.partition(" is named")[0] for sentence in answer["sentences"]] == ["No lookahead", "No winner"]
    assert reasons(answer) == ["test data"]


def test_what_a_network_shares_with_the_constant_answer_cancels(tmp_path):
    luck = [0.2, -0.2] * 10
    configs = series("tapped", {0: 1.0, 4: 0.95})
    answer = answer_for(tmp_path, configs, parts=luck, constant_parts=[1 + each for each in luck])
    assert (answer["best"], answer["lookahead"]["at_least"]) == ("tapped-1x47-d4", 1)


@pytest.mark.parametrize(("score", "named"), [(0.95, False), (0.5, True)])
def test_an_old_folder_with_one_part_needs_a_large_gain(tmp_path, score, named):
    answer = answer_for(tmp_path, series("tapped", {0: 1.0, 4: score}), parts=[0.0], positions=450, constant_parts=None)
    assert (answer["best"] is not None) == named
    assert any("allow only for the seeds" in sentence for sentence in answer["sentences"])


def test_every_command_states_the_same_findings(tmp_path, capsys):
    path = errors(tmp_path, series("tapped", NEEDS_11) | network("bidirectional", 0.2))
    [answer] = json.loads(call(capsys, "report", path, "--format", "json"))
    print_summary(dlstm.Results(path))
    for text in capsys.readouterr().out, call(capsys, "compare", path, "--baseline", "bidirectional"):
        assert all(sentence in text for sentence in answer["sentences"])
    assert (answer["variant"], answer["best"]) == ("task", "tapped-1x44-d32")
    assert answer["sentences"] == dlstm.answers(path)[0]["sentences"]


def test_a_network_without_a_test_score_is_left_out_of_the_answers(tmp_path):
    configs = series("tapped", {0: 0.5, 2: 0.1}) | series("tapped", {1: 0.05}, columns={"test_score": None})
    answer = answer_for(tmp_path, configs)
    assert (answer["best"], answer["lookahead"]) == ("tapped-1x48-d2", {"at_least": 1, "enough": 2})


def test_a_variant_without_scores_has_an_empty_answer(tmp_path):
    for name, configs in {"none": {}, "failed": {"a": [None]}}.items():
        answer = answer_for(tmp_path / name, configs, parts=[])
        assert (answer["variant"], answer["best"], answer["lookahead"]) == ("task", None, None)


def test_the_manual_describes_every_key_of_the_json(tmp_path):
    answer = answer_for(tmp_path, series("tapped", NEEDS_11) | network("bidirectional", 0.2))
    keys = [*answer, *answer["lookahead"], *answer["series"], *answer["ranking"][0], *answer["unsettled"][0]]
    manual = (ROOT / "docs/analysis.md").read_text(encoding="utf-8")
    assert [key for key in [*keys, *get_args(Reason), *get_args(Doubt)] if f"`{key}`" not in manual] == []

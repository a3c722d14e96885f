"""What a sweep prints when it has ended."""

import pytest

import dlstm
from analysis.made_up import folder
from dlstm.cli.summary import print_summary


def summary(capsys, *arguments, **options):
    print_summary(dlstm.Results(folder(*arguments, **options)))
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("maximize", "constant", "scores", "lengths"),
    [
        (True, 0.2, [0.5, 0.8, 0.9], [24, 6, 0]),
        (False, 1.0, [0.5, 0.2, 0.1], [24, 6, 0]),
        (False, 0.0, [-10.0, -25.0, -30.0], [24, 6, 0]),
        (True, -5.0, [-10.0, 50.0, 70.0], [24, 6, 0]),
        (True, 0.2, [0.8999, 0.9, 0.9001], [0, 0, 0]),  # noise is no cliff
        (True, 0.5, [0.5, 0.5, 0.5], [0, 0, 0]),
    ],
)
def test_a_bar_is_the_distance_behind_the_best_in_any_metric(tmp_path, capsys, maximize, constant, scores, lengths):
    configs = {f"net{ahead}": {"scores": [score] * 2, "lookahead": ahead} for ahead, score in enumerate(scores)}
    text = summary(capsys, tmp_path, configs, metric="mine", maximize=maximize, trivial_score=constant)
    bars = text.partition("Test mine of the best architecture at each lookahead")[2].splitlines()[3:6]
    assert [line.count("█") for line in bars] == lengths
    assert [float(line.split()[1]) for line in bars] == scores


def test_score_notes_stand_below_the_ranking(tmp_path, capsys):
    lines = summary(capsys, tmp_path, {"net": [0.5, 0.6]}, score_notes=["[red]No hail."]).splitlines()
    assert "net" in lines[lines.index("[red]No hail.") - 1]


@pytest.mark.parametrize(("scores", "offered"), [([0.5, 0.6], True), ([None, None], False)])
def test_only_a_folder_with_a_winner_is_offered_for_export(tmp_path, capsys, scores, offered):
    assert ("dlstm export" in summary(capsys, tmp_path, {"net": scores})) == offered

"""Which rows of several results folders are ranked together."""

import polars as pl
import pytest

import dlstm
from analysis.made_up import folder


def groups(*folders):
    return dlstm.compare(folders).table["group"].unique(maintain_order=True).to_list()


def test_a_copy_is_no_new_evidence_and_other_data_is_another_group(tmp_path):
    first, copy = (folder(tmp_path / name, {"a": [0.1, 0.2, 0.3][:seeds]}) for name, seeds in (("1", 2), ("2", 3)))
    other = folder(tmp_path / "3", {"a": [0.9, 0.9]}, data="b")
    table = dlstm.compare([first, copy, other]).table
    assert table.select("seeds", pl.col("test_score").round(9)).rows() == [(3, 0.2), (2, 0.9)]
    assert table["group"].n_unique() == 2


@pytest.mark.parametrize(
    ("options", "metric", "labels"),
    [
        ({"time": None, "size": 1, "metric": None}, "accuracy", ["task"]),
        ({"size": 1, "metric": "accuracy"}, "accuracy", ["task"]),
        ({"size": 1, "time": "day", "class_weights": "none"}, "accuracy", ["task"]),  # and the data is the same
        ({"size": 1, "depth": 2}, "accuracy", ["task depth=None", "task depth=2"]),
        ({"size": 1, "metric": None}, "recall", ["task metric=accuracy", "task metric=recall"]),
    ],
)
def test_an_absent_option_equals_a_null_one_and_metrics_are_never_mixed(tmp_path, options, metric, labels):
    old = folder(tmp_path / "old", {"a": [0.5, 0.6]}, options={"size": 1})
    new = folder(tmp_path / "new", {"b": [0.5, 0.6]}, options=options, metric=metric)
    assert groups(old, new) == labels


def test_an_option_of_a_users_task_counts_whatever_its_name(tmp_path):
    own = {"task code checksum": "c"}
    one, other = (folder(tmp_path / n, {"a": [0.5]}, options={"time": n}, protocol=own) for n in "12")
    assert groups(one, other) == ["task time=1", "task time=2"]


def test_a_folder_that_has_every_variant_keeps_its_labels(tmp_path):
    """A block study finds its trials by them."""
    first = folder(tmp_path / "first", {"a": [0.5]}, label="task size=1")
    assert groups(first, folder(tmp_path / "study", {"b": [0.5]})) == ["task size=1"]


def test_one_id_with_other_training_options_is_another_row_of_the_same_table(tmp_path):
    old = folder(tmp_path / "old", {"a": [0.5] * 2}, monitor="score")
    new = folder(tmp_path / "new", {"a": [0.75] * 3}, monitor="both")
    assert dlstm.compare([old, new]).table.select("group", "name", "seeds", "test_score").rows() == [
        ("task", "a monitor=both", 3, 0.75),
        ("task", "a monitor=score", 2, 0.5),
    ]


def test_a_task_whose_modules_differ_is_another_task(tmp_path):
    old = folder(tmp_path / "old", {"a": [0.5]})
    one, other = (folder(tmp_path / n, {"a": [0.5]}, protocol={"task modules": {"m.py": n}}) for n in "12")
    assert [len(groups(*folders)) for folders in ([old, one], [one, other], [old, one, other])] == [1, 2, 3]


def test_score_notes_follow_their_variant(tmp_path):
    old = folder(tmp_path / "old", {"a": [0.5, 0.6]})
    new, again = (folder(tmp_path / n, {"b": [0.5, 0.6]}, label=n, score_notes=["No hail."]) for n in "12")
    other = folder(tmp_path / "other", {"a": [0.5, 0.6]}, data="b")
    comparison = dlstm.compare([old, new, again, other])
    assert [comparison.findings(group).count("No hail.") for group in comparison.groups()] == [1, 0]

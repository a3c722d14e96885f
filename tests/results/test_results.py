"""What the writer stores, and what the reader makes of it."""

import math

import polars as pl
import pytest

from dlstm import DlstmError, Results
from dlstm.analysis.query import query
from dlstm.analysis.ranking import ranking
from dlstm.results.writer import Writer
from results.samples import write


def test_an_empty_table_has_its_schema(tmp_path):
    write(tmp_path, [], merge=False)
    assert pl.read_parquet(tmp_path / "trials/*.parquet").schema["task_future"] == pl.Int64
    assert Results(tmp_path).blocks.schema["ablation"] == pl.Float64


def test_nan_is_stored_as_null(tmp_path):
    assert write(tmp_path, [{"trial": 1, "valid_score": math.nan}]).trials["valid_score"].to_list() == [None]


def test_an_option_that_tasks_give_different_types_is_text(tmp_path):
    columns = [{"task_size": 3}, {"task_size": "large"}]
    rows = [{"trial": number, **each} for number, each in enumerate(columns)]
    assert write(tmp_path, rows, columns=columns).trials["task_size"].to_list() == ["3", "large"]


def test_a_second_writer_is_refused(tmp_path):
    with Writer(tmp_path, {}), pytest.raises(DlstmError, match="Another sweep"):
        write(tmp_path, [1])


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(DlstmError, match="holds other files"):
        write(tmp_path, [1])
    write(tmp_path / "new", [1], merge=False)
    (tmp_path / "new/trials/notes.txt").write_text("mine")
    write(tmp_path / "new", [2])
    assert (tmp_path / "new/trials/notes.txt").read_text() == "mine"


def test_a_damaged_file_is_named(tmp_path):
    results = write(tmp_path, [1, 2], merge=False)
    (tmp_path / "trials/00000002.parquet").write_bytes(b"PAR1")
    with pytest.raises(DlstmError, match=r"00000002\.parquet is damaged"):
        query([results], "SELECT * FROM trials")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(DlstmError, match="Upgrade dlstm"):
        Results(tmp_path)


def test_folders_are_queried_together_without_mixing_their_trials(tmp_path):
    first = write(tmp_path / "a [1] é=x", [{"trial": 1, "task_future": 4}])
    second = write(tmp_path / "b", [{"trial": 1, "task_treebank": "t"}], columns=[{"task_treebank": "t"}])
    sql = "SELECT folder_trial, task_future, task_treebank FROM trials JOIN blocks USING (trial) ORDER BY folder"
    assert query([first, second], sql).rows() == [(1, 4, None), (1, None, "t")]


@pytest.mark.parametrize("maximize", [True, False])
def test_a_ranking_uses_validation_and_fresh_seeds_only(tmp_path, maximize):
    scores = [
        ("lucky", "search", 0.99),
        ("lucky", "finalist", 0.5),
        ("lucky", "finalist", 0.6),
        ("steady", "listed", 0.7),
        ("steady", "listed", 0.7),
        ("fragile", "listed", 0.95),
        ("fragile", "listed", None),
    ]
    rows = [
        {"trial": trial, "config": name, "origin": origin, "maximize": maximize, "status": "diverged"}
        | ({"status": "complete", "valid_score": good if maximize else 1 - good} if good else {})
        | {"test_score": trial % 3}
        for trial, (name, origin, good) in enumerate(scores)
    ]
    assert ranking(write(tmp_path, rows).trials)["config"].to_list() == ["steady", "lucky", "fragile"]


def test_a_resumed_folder_gains_columns_and_loses_none(tmp_path):
    before = {"task_gone": 1, "task_unset": None, "task_rate": 1}
    write(tmp_path, [{"trial": 1, **before}], merge=False, columns=[before])
    after = {"task_unset": 7, "task_rate": 0.5, "task_time": "day"}
    trials = write(tmp_path, [{"trial": 2, **after}], merge=False, columns=[after]).trials
    assert trials.select("task_gone", *after).rows() == [(1, None, 1.0, None), (None, 7, 0.5, "day")]
    assert pl.read_parquet(tmp_path / "trials/*.parquet").equals(trials)


def test_a_table_of_this_format_that_lacks_a_train_column_is_read_with_it(tmp_path):
    write(tmp_path, [1])
    [file] = (tmp_path / "trials").iterdir()
    pl.read_parquet(file).drop("monitor", "clip_norm", "stream_us").write_parquet(file)
    assert Results(tmp_path).trials.select("monitor", "clip_norm", "stream_us").rows() == [("score", 1.0, None)]

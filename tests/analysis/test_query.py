"""SQL over the ranking, and the named queries that use it."""

import json
import subprocess
import sys

import pytest

import dlstm
from analysis.made_up import folder, rows_of
from dlstm.analysis.query import query
from helpers import FOLDERS, call


def test_the_named_ranking_agrees(tmp_path, capsys):
    path = folder(tmp_path, {"a": [0.5, 0.6], "b": [0.9, None], "c": [0.7, 0.6]})
    best = json.loads(call(capsys, "query", path, "Best", "--format", "json"))
    assert [row["architecture"] for row in best] == list(rows_of(path)) == ["c", "a", "b"]


def test_the_best_at_each_lookahead_is_the_first_in_the_ranking(tmp_path):
    scores = {"a": (1, [0.5, 0.6]), "b": (1, [0.9, None]), "c": (0, [0.2]), "d": (0, [0.3]), "e": (2, [None])}
    configs = {name: {"lookahead": lookahead, "scores": each} for name, (lookahead, each) in scores.items()}
    results = dlstm.Results(folder(tmp_path, configs | {"bidirectional": [0.7]}))
    best = query([results], "lookahead")
    assert best.columns == ["variant", "lookahead", "architecture", "valid", "test"]
    assert best.select("lookahead", "architecture").rows() == [(0, "d"), (1, "a"), (None, "bidirectional")]


def test_the_table_ranking_has_the_numbers_of_compare(tmp_path):
    first = folder(tmp_path / "first", {"a": [0.5, 0.6], "b": [0.7, 0.9]})
    second = folder(tmp_path / "second", {"a": [0.1, 0.3]}, data="b")
    columns = ["variant", "rank", "architecture", "test_score", "test_low", "test_high"]
    sources = [dlstm.Results(first), dlstm.Results(second)]
    ranking = query(sources, f"SELECT {', '.join(columns)} FROM ranking")
    assert ranking.rows() == dlstm.compare(sources).table.select(columns).rows()
    assert query(sources, "SELECT config FROM ranking")["config"].to_list() == ["b", "a", "a"]


def test_the_advice_about_a_keyword_and_about_lists_works(capsys):
    path = FOLDERS / "format-2"
    with pytest.raises(dlstm.SpecError, match="double quotes"):
        call(capsys, "query", path, "SELECT source, offset FROM blocks")
    assert "offset" in call(capsys, "query", path, 'SELECT source, "offset" FROM blocks')
    lists = "SELECT array_agg(rank) AS ranks FROM ranking"
    with pytest.raises(dlstm.SpecError, match="Use json"):
        call(capsys, "query", path, lists, "--format", "csv")
    assert json.loads(call(capsys, "query", path, lists, "--format", "json")) == [{"ranks": [1, 2]}]


@pytest.mark.slow
def test_only_a_query_for_intervals_imports_scipy(tmp_path):
    program = """
import sys, dlstm
from dlstm.analysis.query import query
for sql in "best", "lookahead", "SELECT test_low FROM ranking":
    query([dlstm.Results(sys.argv[1])], sql)
    print("scipy" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", program, folder(tmp_path, {"a": [0.5, 0.6]})], text=True)
    assert output.split() == ["False", "False", "True"]

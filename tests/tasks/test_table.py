import io
import re

import numpy as np
import polars as pl
import pytest

from dlstm import DlstmError
from dlstm.runner.api import plan_sweep
from helpers import finish, real_data, table_text, trial_of, variant_of
from tables import load, scored_rows

CLEAN = table_text(100)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        (GERMAN, {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", " | "), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        ("\n" + CLEAN.replace("\n", "\n\n,,\n  \n"), {}),
        (GERMAN.replace("\n", ";;\n"), {}),
        (CLEAN.replace("\n", ",\n").replace("y,\n", "y\n", 1), {}),
        ("Weather, by the hour\nmeasured in 2020\n\n" + CLEAN, {}),
        ("y;;\n;;\n" + GERMAN, {}),
        (CLEAN.replace("x,sky,y", " X ,Sky,Y"), {"inputs": ["x", "SKY"]}),
        (re.sub(r"([^;\n]+)", r'"\1"', GERMAN).replace(";", ","), {}),
        (CLEAN.replace("NA", ""), {}),
        (CLEAN.replace("sun", "Sun", 2).replace("fog", "ｆｏｇ", 1), {}),
        (CLEAN.replace("NA", "-999"), {"missing": [-999]}),
        (GERMAN.encode("utf-16"), {"encoding": "utf-16"}),
        (re.sub(r"\n(?=.)", "\nrow,", CLEAN), {"row_names": True}),
        (pl.read_csv(io.StringIO(CLEAN), null_values="NA"), {}),
    ],
    ids=lambda value: "" if isinstance(value, dict) else repr(value)[:22],
)
def test_files_as_people_save_them(tmp_path, saved, options):
    assert load(tmp_path, saved, **options).checksum() == load(tmp_path, CLEAN).checksum()


@pytest.mark.parametrize(
    ("saved", "options", "message"),
    [
        (CLEAN.replace("fog", "brumé").encode("cp1252"), {}, "not in UTF-8. Set task.encoding"),
        (CLEAN.encode("utf-16-le"), {}, "Set task.encoding"),
        (re.sub(r"\n(?=.)", "\nrow,", CLEAN), {}, "header has 3 names, but line 2 has 4 fields.*task.row_names"),
        (CLEAN + "12.5,Total,9000\n", {}, "last row is a summary"),
        (CLEAN.replace("y\n", "y\n-,(kind),-\n", 1), {}, "If it holds units or remarks, remove it"),
        (CLEAN + "1,sun\n", {}, "Row #102: Expected 3 columns, got 2"),
        (CLEAN + "broken,sun,1\n", {}, "column x holds numbers, but its row 101 has 'broken'.*task.missing"),
        (CLEAN + "1,sun,inf\n", {}, "column y holds numbers, but its row 101 has 'inf'"),
        ("x;y\n" + "1,234;5\n2,345;6\n" * 9, {}, "'1,234' in column x .*Set task.decimal"),
        (CLEAN, {"target": "skies"}, "task.target = 'skies': no such column. .*x, sky, y"),
        (CLEAN, {"inputs": ["x", "Y"]}, "task.inputs = 'y': is the target"),
        (CLEAN, {"target": "sky", "target_type": "regression"}, "column sky holds numbers, but its row 1"),
        (CLEAN.replace("sky", "x"), {}, "two columns named 'x'"),
        ("x,y\n", {}, "has no rows"),
        ("x,y\n1,2\n3,5\n", {}, "too few to split"),
        (CLEAN + "1,sun,\n" * 40, {}, "test split .*all of its targets are missing"),
        (b"PK\x03\x04", {}, "Save its table as CSV or Parquet"),
    ],
    ids=lambda value: value[:22] if isinstance(value, str) else "",
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, saved, options, message):
    with pytest.raises(DlstmError, match=message):
        load(tmp_path, saved, **options)


def test_a_stray_word_is_found_in_any_batch(tmp_path):
    numbers = "".join(f"{n % 97},{n % 89}\n" for n in range(400_000))
    with pytest.raises(DlstmError, match="its row 400,001 has 'oops'"):
        load(tmp_path, f"x,y\n{numbers}oops,1\n")
    with pytest.raises(DlstmError, match="its row 1 has 'warming up'"):
        load(tmp_path, "x,y\n" + "warming up,1\n" * 100_000 + numbers)
    fine_numbers = "".join(f"{n / 8},1\n" for n in range(50_000))
    with pytest.raises(DlstmError, match="its row 1 has 'off'"):
        load(tmp_path, "x,y\n" + "off,1\n" * 200_000 + fine_numbers)
    assert "mean" in load(tmp_path, "x,y\n" + "?,1\n" * 300_000 + numbers).codebook["columns"][0]


def test_thousands_signs(tmp_path):
    plain = load(tmp_path, "x,y\n" + "1234.5,1\n7.25,2\n1000000,4\n" * 5, target_type="number")
    assert (
        load(tmp_path, "x;y\n" + "1.234,5;1\n7,25;2\n1.000.000;4\n" * 5, target_type="number").checksum()
        == plain.checksum()
    )
    assert (
        load(tmp_path, "x,y\n" + '"1,234.5",1\n7.25,2\n"1,000,000",4\n' * 5, target_type="number").checksum()
        == plain.checksum()
    )


def test_a_series_is_split_in_time_and_nothing_leaks(tmp_path):
    frame = pl.DataFrame({"x": np.random.default_rng(0).normal(1e9, 2, 100), "y": np.arange(100.0) ** 2})
    data = load(tmp_path, frame, window=8, context=5)
    for split, rows in (data.train, range(70)), (data.valid, range(70, 85)), (data.test, range(85, 100)):
        assert scored_rows(split) == list(rows)
        assert (split.starts + split.lengths).max() == rows.stop
    assert (data.train.scored[1].tolist(), data.train.lengths[1]) == ([5, 13], 18)
    x = frame["x"].to_numpy()
    np.testing.assert_allclose(data.train.inputs[:, 0], (x - x[:70].mean()) / x[:70].std(), atol=1e-5)
    assert data.objective.mean == pytest.approx(np.mean(np.arange(70) ** 2))
    assert data.trivial_score() == pytest.approx(np.mean((np.arange(85, 100) ** 2 - data.objective.mean) ** 2))


def test_gaps_are_filled_from_the_past_of_their_own_sequence(tmp_path):
    rows = "a,,1\nb,5,2\na,1,\nb,,4\nc,,5\na,,6\nc,3,7\n"
    data = load(tmp_path, "id,x,y\n" + rows, sequence="ID", inputs="x", target_type="number")
    [code] = data.codebook["columns"]
    filled = data.train.inputs[:, 0] * code["scale"] + code["mean"]
    np.testing.assert_allclose(filled, [code["mean"], 1, 1, 5, 5, code["mean"], 3], rtol=1e-6)
    np.testing.assert_array_equal(data.train.targets, [1, np.nan, 6, 2, 4, 5, 7])
    parts = [scored_rows(split) for split in (data.train, data.valid, data.test)]
    assert sorted(parts) == [[0, 1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("values", "target_type", "classes", "first"),
    [
        (["b", "a", "c"], None, ["a", "b", "c"], 1),
        ([True, False, False], None, ["false", "true"], 1),
        ([7.5, -1.0, 7.5], None, ["-1", "7.5"], 1),
        ([0, 1, 1], None, ["0", "1"], 0),
        ([0, 1, 1], "number", None, 0),
        ([3, 1, 2], "number", None, 3),
        ([3, 1, 2.5], None, None, 3),
        ([3, 1, 2], "class", ["1", "2", "3"], 2),
    ],
)
def test_the_kind_of_target(tmp_path, values, target_type, classes, first):
    frame = pl.DataFrame({"x": np.arange(30) % 7, "y": values * 10}, strict=False)
    for saved in frame, frame.write_csv().replace("true", "TRUE"):
        data = load(tmp_path, saved, target_type=target_type)
        assert (data.codebook["classes"], data.train.targets[0]) == (classes, first)
        assert data.objective.metric == ("accuracy" if classes else "mse")


def test_the_notes_say_what_was_done_with_each_column(tmp_path):
    frame = pl.read_csv(io.StringIO(CLEAN), null_values="NA").with_row_index("row")
    frame = frame.with_columns(day=pl.col("row").cast(pl.Date), id=pl.format("id{}", "row"), site=pl.lit("A"))
    notes = dict(note.split(": ") for note in load(tmp_path, frame).notes)
    assert list(notes) == ["y", "row", "x", "sky", "day", "id", "site", "rows"]
    assert [name for name, note in notes.items() if "left out" in note] == ["row", "day", "id", "site"]
    assert "1 missing values filled" in notes["x"]


def test_inputs_is_one_list_and_lookahead_must_fit_the_context(tmp_path):
    (path := tmp_path / "a.csv").write_text(CLEAN)
    task = {"name": "table", "path": path, "target": "y", "window": 9, "context": 2}
    plan = plan_sweep({"task": task | {"inputs": [["x"], ["x", "sky"]]}, "architectures": "skip"})
    assert [variant.data.features for variant in plan.variants] == [1, 4]
    with pytest.raises(DlstmError, match=r"task.context = 2: .*at least 3"):
        variant_of(task, {"family": "skip", "lookahead": 3})


def test_real_tables():
    air = variant_of({"name": "table", "path": real_data("tables/pollution.csv"), "target": "PM2.5"}).data
    assert (len(air.train.targets), np.isnan(air.train.targets).sum()) == (43_824, 2067)
    assert [code["name"] for code in air.codebook["columns"] if "categories" in code] == ["cbwd"]
    eeg = variant_of({"name": "table", "path": real_data("tables/eeg-eye-state.csv"), "target": "class"}).data
    assert (len(eeg.train.targets), eeg.features, eeg.codebook["classes"]) == (14_980, 14, ["0", "1"])


@pytest.mark.slow
def test_a_few_long_sequences_are_learned_under_the_defaults(tmp_path):
    rng = np.random.default_rng(0)
    spikes = rng.random(6000) < 0.03
    frame = pl.DataFrame({"x": spikes + rng.normal(0, 0.1, 6000), "y": np.convolve(spikes, [1, 1, 1], "same") > 0})
    frame.with_columns(unit=pl.format("u{}", pl.int_range(6000) // 300)).write_parquet(path := tmp_path / "data")
    task = {"name": "table", "path": path, "target": "y"}
    trial = trial_of(task | {"sequence": "unit"}, {"family": "unconstrained", "delay": 1})
    assert finish(trial).test_score > 0.99  # a constant answer scores 0.91
    assert "If unit names several" in " ".join(variant_of(task).data.notes)


@pytest.mark.parametrize(
    ("rows", "given", "size"), [(100, {}, 1), (6000, {}, 4), (50_000, {}, 16), (100, {"batch_size": 9}, 9)]
)
def test_a_small_table_gets_small_batches(tmp_path, rows, given, size):
    (path := tmp_path / "data.csv").write_text(table_text(rows))
    assert variant_of({"name": "table", "path": path, "target": "y"}, train=given).trains[0].batch_size == size

"""What a table's columns become: its file's types, columns that would leak or mislead, and rare classes."""

import gzip
import random
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from dlstm import DlstmError
from dlstm.runner.api import plan_sweep
from dlstm.tasks.scoring import score_notes
from dlstm.tasks.table.cells import CellReader
from dlstm.tasks.table.csv_file import CsvFile
from helpers import finish, real_data, trial_of
from tables import hourly, load, load_path, save

CLEAN = hourly(600)
ROW = pl.int_range(pl.len())


def inputs_of(data):
    return [code["name"] for code in data.codebook["columns"]]


def with_cells(frame, column, cells):
    for row, value in cells.items():
        frame = frame.with_columns(pl.when(row == ROW).then(value).otherwise(column).alias(column))
    return frame


def write_arrow(path, **columns):
    table = CLEAN.to_arrow()
    for name, column in columns.items():
        table = table.drop_columns([name] if name in table.column_names else []).append_column(name, column)
    pq.write_table(table, path)


WRITERS = {
    "data.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.write_csv().encode())),
    "data.feather": lambda path: pa.feather.write_feather(CLEAN.to_arrow(), path, chunksize=7),
    "offset": lambda path: write_arrow(path, time=CLEAN["time"].to_arrow().cast(pa.timestamp("us", "+05:30"))),
    "decimal256": lambda path: write_arrow(
        path, x=pa.array([Decimal(str(x)) for x in CLEAN["x"]], pa.decimal256(50, 3))
    ),
    "a map": lambda path: write_arrow(path, tags=pa.array([[("a", 1)]] * 600, pa.map_(pa.string(), pa.int8()))),
    "numbers as text": lambda path: CLEAN.cast({"x": pl.String}).write_parquet(path),
    "pandas index": lambda path: CLEAN.to_pandas().set_axis(random.Random(0).sample(range(9999), 600)).to_parquet(path),
    "partitioned": lambda path: (
        CLEAN.drop("time").with_columns(part=ROW // 50).write_parquet(path, partition_by="part")
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_clean_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert load_path(tmp_path / name).checksum() == load(tmp_path, CLEAN.write_csv()).checksum()


@pytest.mark.parametrize("name", ["data.csv.gz", "data.feather", "offset"])
def test_a_file_that_was_cut_short_is_named(tmp_path, name):
    WRITERS[name](tmp_path / name)
    save(tmp_path / name, (tmp_path / name).read_bytes()[:-900])
    with pytest.raises(DlstmError, match=f"{name} cannot be read"):
        load_path(tmp_path / name)


def test_parquets_types_and_nulls_are_kept(tmp_path):
    sites = pl.Series(np.resize(["10", "35", "20", "20"], 600))
    frame = CLEAN.with_columns(site=sites.cast(pl.Categorical), zip=sites.shuffle(0))
    frame = frame.with_columns(y=pl.when(pl.col("y") > 0).then(pl.lit("up")).when(ROW > 0).then(pl.lit("NA")))
    data = load(tmp_path, frame)
    assert data.codebook["classes"] == ["NA", "up"]
    assert [code.get("categories") for code in data.codebook["columns"]] == [None, *[["10", "20", "35"]] * 2]
    frame.with_columns(sites.cast(int).alias("site")).to_pandas().astype({"site": "category"}).to_parquet(
        tmp_path / "p"
    )
    assert load_path(tmp_path / "p").checksum() == data.checksum()


@pytest.mark.parametrize("column", [0, 1, 2], ids=["first", "middle", "last"])
@pytest.mark.parametrize("rows", [[0, 4], [3], [350, 359], range(2, 400, 4)], ids=str)
def test_a_quote_that_is_only_text_swallows_nothing(tmp_path, column, rows):
    lines = [["x", "y"], *([str(x), str(y)] for x, y in CLEAN.select("x", "y").rows())]
    for row, cells in enumerate(lines, -1):
        cells.insert(column, "token" if row < 0 else '"' if row in rows else "word")
    data = load(tmp_path, "".join("\t".join(cells) + "\n" for cells in lines), inputs=["x", "token"])
    assert data.train.targets.tolist() == pytest.approx(CLEAN["y"].to_list(), abs=1e-6)
    assert np.flatnonzero(data.train.inputs[:, 1] == 0).tolist() == list(rows)


def test_a_quoted_cell_may_still_have_lines_and_separators(tmp_path):
    frame = CLEAN.with_columns(note=pl.when(ROW == 300).then(pl.lit("a, b, c, d\nand e")).otherwise(pl.lit("-")))
    assert len(load(tmp_path, frame.write_csv()).train.targets) == 600


@pytest.mark.parametrize("mark", [-999, -999.9])
def test_a_missing_mark_matches_however_it_is_written(tmp_path, mark):
    frame = CLEAN.with_columns(sky=pl.Series(np.resize(["sun", "rain", "rain"], 600)))
    marked, empty = (
        with_cells(with_cells(frame, "sky", {7: pl.lit(text, pl.String)}), "x", {100: number}).pipe(
            with_cells, "y", {9: number}
        )
        for text, number in ((f"{mark:.2f}", mark), (None, None))
    )
    want = load(tmp_path, empty).checksum()
    for saved in marked, marked.write_csv(), marked.write_csv(separator=";", decimal_comma=True):
        assert load(tmp_path, saved, missing=[mark]).checksum() == want
    as_float32 = {"x": pl.Float32, "y": pl.Float32}
    assert (
        load(tmp_path, marked.cast(as_float32), missing=[mark]).checksum()
        == load(tmp_path, empty.cast(as_float32)).checksum()
    )


@pytest.mark.parametrize("decimal", ".,")
def test_a_column_and_a_single_cell_are_read_alike(tmp_path, decimal):
    rng = random.Random(0)
    numbers = [round(rng.gauss(0, 10 ** rng.randrange(7)), 2) for _ in range(200)]
    texts = [rng.choice(["{:,.2f}", "{:.2f}", "{:.10e}", "{:_.2f}"]).format(each).replace("_", " ") for each in numbers]
    texts = [text.replace("-", "−", 1) if text.startswith("-1") else text for text in texts]
    if decimal == ",":
        texts = [text.translate(str.maketrans(".,", ",.")) for text in texts]
    data = load(tmp_path, "x;y\n" + "".join(f"{row % 7};{text}\n" for row, text in enumerate(texts)), decimal=decimal)
    assert data.train.targets.tolist() == pytest.approx(numbers, rel=1e-5, abs=1e-3)
    assert [CellReader([], decimal).number(text) for text in texts] == numbers


@pytest.mark.parametrize(
    ("column", "is_input"),
    [
        (pl.col("y") * 100, False),
        ((pl.col("y") * -18 + 32).round(0), False),
        ((ROW % 5 + 1).cum_sum(), False),
        ((ROW % 5 > 0).cum_sum() / 10, False),
        (ROW // 100, True),  # as a year
        (pl.col("y").tanh(), True),
        (pl.col("y") + pl.col("x") / 100, True),
    ],
    ids=["other units", "rounded", "record number", "meter", "year", "a function", "nearly the target"],
)
def test_what_would_leak_is_left_out_unless_it_is_named(tmp_path, column, is_input):
    frame = CLEAN.with_columns(extra=column)
    data = load(tmp_path, frame)
    assert ("extra" in inputs_of(data)) == is_input
    assert any(note.startswith("extra: left out") for note in data.notes) != is_input
    assert inputs_of(load(tmp_path, frame, inputs=["x", "extra"])) == ["x", "extra"]


def test_the_past_of_a_smooth_target_is_no_copy_but_the_codes_of_its_classes_are(tmp_path):
    walk = np.random.default_rng(0).normal(size=50_001).cumsum()
    assert inputs_of(load(tmp_path, pl.DataFrame({"x": walk[:-1], "y": walk[1:]}))) == ["x"]
    labelled = CLEAN.with_columns(y=pl.col("y").round().clip(-1, 1).replace_strict({-1: "a", 0: "b", 1: "c"}))
    labelled = labelled.with_columns(
        code=pl.col("y").replace_strict({"a": 5, "b": 1, "c": 3}), name="is " + pl.col("y")
    )
    assert inputs_of(load(tmp_path, labelled)) == ["x"]


def test_a_grid_reads_its_file_once_and_no_target_is_anothers_input(tmp_path, monkeypatch):
    reads, read = [], CsvFile.read
    monkeypatch.setattr(CsvFile, "read", lambda file, consume: reads.append(file) or read(file, consume))
    path = save(tmp_path / "a.csv", CLEAN.with_columns(z=pl.col("y") + pl.col("x")).write_csv())
    task = {"name": "table", "path": path, "target": ["y", "Z"], "window": [8, 16]}
    variants = plan_sweep({"task": task, "architectures": "stacked"}).variants
    assert (len(reads), [inputs_of(variant.data) for variant in variants]) == (1, [["x"]] * 4)
    assert "z: left out, because it is another target of this sweep" in variants[0].data.notes
    assert variants[3].data.checksum() == load_path(path, target="z", inputs="x", window=16).checksum()


@pytest.mark.parametrize(
    "spikes", [{100: 9999}, {100: 9999, 200: -1e6}, dict.fromkeys([3, 50, 99, 400], -9999), {590: 9999}], ids=str
)
def test_a_spike_counts_as_missing_and_its_row_is_named(tmp_path, spikes):
    data = load(tmp_path, with_cells(CLEAN, "x", spikes).reverse())
    want = load(tmp_path, with_cells(CLEAN, "x", dict.fromkeys(spikes)))
    np.testing.assert_allclose(data.train.inputs, want.train.inputs, atol=1e-5)
    assert any(", ".join(str(600 - row) for row in sorted(spikes, reverse=True)) in note for note in data.notes)


@pytest.mark.parametrize(
    "column",
    [
        (ROW == 100) * 50.0,
        pl.col("x").mul(1.5).exp(),
        pl.when(ROW % 50 == 0).then(pl.col("y") + 9).otherwise(pl.col("x") / 1000),
        pl.col("x") + (ROW > 500) * 1000,
        pl.when(ROW > 500).then(900).otherwise("x"),
    ],
    ids=["one event", "a long tail", "impulses", "a change of level", "a new set point"],
)
def test_real_peaks_stay(tmp_path, column):
    frame = with_cells(CLEAN.with_columns(x=column), "y", {5: 9999})
    data, x = load(tmp_path, frame), frame["x"].to_numpy()
    np.testing.assert_allclose(data.train.inputs[:, 0], (x - x[:420].mean()) / x[:420].std(), rtol=1e-4, atol=1e-4)
    assert data.train.targets[5] == 9999


def test_real_tables_with_and_without_spikes():
    air = load_path(real_data("tables/pollution.csv"), target="pm2.5")
    assert air.checksum().startswith("b27d89bc")  # as release 0.3.0 read it
    eeg = load_path(real_data("tables/eeg-eye-state.csv"), target="class")
    assert any(note.startswith("AF4") and "rows 899, 10387" in note for note in eeg.notes)


def test_a_few_whole_numbers_may_be_codes_or_counts(tmp_path):
    frame = CLEAN.with_columns(y=pl.col("y").abs().mul(2).floor().clip(0, 4))
    for saved in frame, frame.cast({"y": int}).write_csv():
        with pytest.raises(DlstmError, match=r"only 0, 1, 2, 3, 4\. Set target_type: class .* target_type: number"):
            load(tmp_path, saved)
        assert load(tmp_path, saved, target_type="class").codebook["classes"] == list("01234")
        assert load(tmp_path, saved, target_type="number").metric.name == "mse"
    assert load(tmp_path, CLEAN.with_columns(y=ROW % 11)).metric.name == "mse"


def labelled(rows, label):
    return hourly(rows, seed=3).with_columns(y=label.cast(pl.String))


@pytest.mark.parametrize(
    ("label", "options", "metric"),
    [
        (pl.col("y") > 2.3, {}, "balanced-accuracy"),
        ((pl.col("y") > 0).cast(int) + (pl.col("y") > 2.3), {"target_type": "class"}, "balanced-accuracy"),
        (pl.col("y") > 1.2, {}, "accuracy"),
        (pl.col("y").round(0).abs().add(ROW % 20), {"target_type": "class"}, "accuracy"),
        (pl.col("y") > 2.3, {"class_weights": "none"}, "accuracy"),
        (pl.col("y") > 2.3, {"metric": "Accuracy"}, "accuracy"),
        (pl.col("y") > 0, {"class_weights": "balanced"}, "balanced-accuracy"),
    ],
)
def test_classes_are_balanced_where_one_is_rare(tmp_path, label, options, metric):
    data = load(tmp_path, labelled(3000, label), **options)
    assert (data.metric.name, hasattr(data.objective, "weights")) == (metric, metric != "accuracy")


@pytest.mark.slow
def test_a_rare_class_is_found_by_the_network_that_can_see_it(tmp_path):
    task = {"name": "table", "path": save(tmp_path / "data", labelled(12000, pl.col("y") > 2.3)), "target": "y"}
    scores = [finish(trial_of(task, {"family": "unconstrained", "delay": delay})).test_score for delay in (1, 2)]
    assert scores[0] < 0.7 < 0.9 < scores[1]


def test_a_class_that_a_split_lacks_is_named_with_its_count(tmp_path):
    late = pl.when(ROW >= 560).then(pl.lit("off")).otherwise((pl.col("y") > 0).cast(str))
    [note] = score_notes(load(tmp_path, labelled(600, late)))
    assert "never sees the class 'off' (0 validation and 40 test targets)" in note
    notes = score_notes(load(tmp_path, labelled(600, (ROW % 50 == 0) & (ROW < 500))))
    assert notes == ["The test split lacks the class 'true', so its scores say nothing of that."]
    assert score_notes(load(tmp_path, labelled(600, pl.col("y") > 0))) == []


def test_rare_real_events_can_be_kept(tmp_path):
    frame = with_cells(CLEAN, "x", {100: 9999})
    x = frame["x"].to_numpy()
    kept = load(tmp_path, frame, spikes="keep").train.inputs[:, 0]
    np.testing.assert_allclose(kept, (x - x[:420].mean()) / x[:420].std(), atol=1e-4)


def test_a_number_beyond_float32_is_a_spike(tmp_path):
    data, want = (load(tmp_path, with_cells(CLEAN, "x", {100: cell})) for cell in (1.7e308, None))
    np.testing.assert_allclose(data.train.inputs, want.train.inputs, atol=1e-5)


@pytest.mark.parametrize(
    "copy",
    [pl.col("y").mul(9).add(32).round(), pl.when(ROW == 5).then(-9999).otherwise(pl.col("y") * 100)],
    ids=["rounded apart", "with a spike"],
)
def test_a_copy_of_the_target_is_left_out_although_it_is_not_exact(tmp_path, copy):
    frame = CLEAN.with_columns(y=pl.col("y").mul(5).round(), copy=copy)
    assert [code["name"] for code in load(tmp_path, frame).codebook["columns"]] == ["x"]


def test_a_column_whose_name_looks_like_a_pattern(tmp_path):
    assert load(tmp_path, CLEAN.write_csv().replace("x", "^x$", 1)).checksum() == load(tmp_path, CLEAN).checksum()

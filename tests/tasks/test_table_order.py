"""A table's rows in time: their order, several series in one file, and long gaps."""

import random
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import torch

from dlstm import DlstmError
from dlstm.tasks.table.dates import read_time
from dlstm.tasks.table.timeline import TimeRule, join_times
from tables import hourly, load, load_path, scored_rows

CLEAN = hourly(400)
SHUFFLED = CLEAN.sample(fraction=1, shuffle=True, seed=0)


def written(frame, form):
    return frame.with_columns(pl.col("time").dt.strftime(form))


def windows_of(data):
    """The rows of each window."""
    return [
        range(start, start + length)
        for split in data.splits
        for start, length in zip(split.starts, split.lengths, strict=True)
    ]


def crosses(data, row):
    """Whether any window has both this row and the one before it."""
    return any(row - 1 in window and row in window for window in windows_of(data))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S%.3f+05:30",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%d/%m/%y %H:%M",
        "%-m/%-d/%Y %-I:%M %p",
        "%d-%b-%Y %H:%M:%S",
        "%A, %B %-d, %Y %H:%M",
        "%a %b %d %H:%M:%S UTC %Y",
        "%Y%m%d%H",
        "%s",
        "%y-%m-%d %H:%M",
        "%Y%m%dT%H%M%SZ",
        "%Y-%m-%d_%H-%M-%S",
        "%d/%b/%Y:%H:%M:%S +0000",
    ],
)
@pytest.mark.parametrize("rows", [400, 200], ids=["past the 12th", "day and month could be swapped"])
def test_any_order_and_any_way_of_writing_times_gives_the_clean_table(tmp_path, form, rows):
    clean = CLEAN.head(rows)
    want = load(tmp_path, clean.drop("time")).checksum()
    for frame in clean, clean.reverse(), clean.sample(fraction=1, shuffle=True, seed=0):
        assert load(tmp_path, written(frame, form).write_csv()).checksum() == want


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.reverse(),
        SHUFFLED.with_columns(pl.col("time").dt.replace_time_zone("Asia/Kolkata")),
        SHUFFLED.select(pl.col("time").dt.date().alias("Date"), pl.col("time").dt.time().alias("Clock"), "x", "y"),
        CLEAN.reverse().with_columns(time=pl.col("time").dt.time()),
        CLEAN.with_columns(pl.int_range(400).mul(0.25).alias("Time [s]")).drop("time").reverse(),
        CLEAN.reverse().with_columns(loaded=pl.date(2022, 1, 1), repaired=pl.when(pl.col("x") > 2).then("time")),
        CLEAN.reverse().with_columns(pl.when(pl.int_range(400) != 9).then("time")),
        CLEAN.reverse().with_row_index("number"),
    ],
    ids=["typed", "zoned", "two columns", "times of day", "seconds", "other dates", "one missing", "numbered later"],
)
def test_other_kinds_of_time_column(tmp_path, saved):
    assert load(tmp_path, saved).checksum() == load(tmp_path, CLEAN.drop("time")).checksum()


@pytest.mark.parametrize("seed", range(20))
def test_written_times_are_read_as_python_reads_them(seed):
    rng = random.Random(seed)
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(50_000_000))
    for form in "%Y-%m-%d %H:%M", "%d/%m/%Y %I:%M %p", "%d %B %Y, %H:%M", "%Y%m%d%H%M":
        assert read_time(moment.strftime(form), "dmy") == moment.timestamp()
    assert read_time(moment.strftime("%m/%d/%Y %H:%M -03:30"), "mdy") == moment.timestamp() + 12600


@pytest.mark.parametrize("text", ["", "2021.5", "1.234.567", "10-20", "sunny", "May", "12", "192.168.0.1", "A1-2021"])
def test_what_is_no_time(text):
    assert np.isnan(read_time(text, "dmy"))


def test_a_few_repeated_times_keep_their_order(tmp_path):
    start = datetime(2021, 10, 30)
    quarters = [start + timedelta(minutes=15 * (row - 4 * (row >= 108))) for row in range(400)]  # the clock goes back
    rounded = [start + timedelta(seconds=row // 10) for row in range(400)]
    by_day = CLEAN.select(pl.col("time").dt.date(), "x", "y", hour=pl.col("time").dt.hour())
    for frame in CLEAN.with_columns(time=pl.Series(quarters)), CLEAN.with_columns(time=pl.Series(rounded)), by_day:
        want = load(tmp_path, frame.drop("time")).checksum()
        assert load(tmp_path, frame).checksum() == load(tmp_path, frame.reverse()).checksum() == want


def sensors(count, names=None, offset=0):
    parts = [
        hourly(60, seed).with_columns(pl.col("time") + timedelta(seconds=offset * seed), sensor=pl.lit(name))
        for seed, name in enumerate(names or [f"s{number}" for number in range(count)])
    ]
    return pl.concat(parts)


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (sensors(10).sort("time", maintain_order=True), {}),
        (sensors(10).sort("time", maintain_order=True), {"inputs": "x", "time": "time"}),
        (sensors(10).sort("time", maintain_order=True).reverse(), {}),
        (sensors(3, [7, 8, 9]), {}),
        (sensors(4, offset=1), {}),
        (sensors(2).sample(fraction=1, shuffle=True, seed=0), {}),
        (sensors(4, offset=1).sort("time"), {}),
        (sensors(4).sort("time", maintain_order=True).drop("time"), {}),
        (sensors(4).with_columns(time=pl.int_range(240) % 60), {"inputs": ["x"], "time": "time"}),
    ],
    ids=[
        "interleaved",
        "not an input",
        "newest first",
        "numbered blocks",
        "clocks apart",
        "only two",
        "taking turns",
        "no times",
        "steps",
    ],
)
def test_several_series_are_refused_and_the_advice_works(tmp_path, frame, options):
    with pytest.raises(DlstmError, match="Set sequence: sensor"):
        load(tmp_path, frame.write_csv(), **options)
    data = load(tmp_path, frame.write_csv(), **options, sequence="sensor")
    [code] = data.codebook["columns"]
    x = data.train.inputs[:, 0] * code["scale"] + code["mean"]
    np.testing.assert_allclose(data.train.targets.reshape(-1, 60)[:, :-2], x.reshape(-1, 60)[:, 2:], atol=1e-5)
    assert not any(crosses(data, row) for row in range(60, len(frame), 60))
    assert sorted(row for split in data.splits for row in scored_rows(split)) == list(range(len(frame)))


def test_sequences_saved_newest_first_get_the_same_split(tmp_path):
    both = [load(tmp_path, frame, sequence="sensor").checksum() for frame in (sensors(7), sensors(7).reverse())]
    assert both[0] == both[1]


@pytest.mark.parametrize(
    ("frame", "message", "advice"),
    [
        (pl.concat([SHUFFLED, SHUFFLED.head(1)]), "some have the same time, as rows 1 and 401", "time"),
        (CLEAN.drop("time").with_row_index("No").reverse(), "column No counts down", "No"),
        (CLEAN.with_columns(due=pl.col("time").reverse()), "time, due put the rows in different orders", None),
        (
            written(CLEAN, "%F %R").with_columns(pl.col("time").str.replace("2021-03-1", "later")),
            "'later0 00:00'",
            None,
        ),
        (
            sensors(6).with_columns(shop=pl.col("sensor") < "s3", sensor=pl.col("sensor").str.tail(1).cast(int) % 3),
            "differ in shop and sensor. Add a column",
            None,
        ),
        (SHUFFLED.rename({"time": "born"}), "not in the order of born. If it is the time", "born"),
        (
            CLEAN.with_columns(pl.col("time") - pl.duration(minutes=6030 * (pl.int_range(400) >= 200))),
            "as after a clock is reset",
            "time",
        ),
        (written(CLEAN, "%Y-%j-%H"), "'2021-060-00', which is no time", None),
        (CLEAN.select("x", "y", elapsed=pl.int_range(400) / 3).reverse(), "column elapsed counts down", "elapsed"),
    ],
    ids=["repeats", "a counter", "two dates", "unreadable", "two keys", "birthdays", "a reset", "odd form", "elapsed"],
)
def test_an_unclear_order_is_refused_and_the_advice_works(tmp_path, frame, message, advice):
    with pytest.raises(DlstmError, match=f"{re.escape(message)}.*time: none"):
        load(tmp_path, frame.write_csv())
    assert load(tmp_path, frame.write_csv(), time="none").train.targets.tolist() == pytest.approx(
        frame["y"].to_list(), abs=1e-6
    )
    if advice:
        ordered = frame.sort(advice, maintain_order=True)["y"].to_list()
        assert load(tmp_path, frame.write_csv(), time=advice).train.targets.tolist() == pytest.approx(ordered, abs=1e-6)


def test_a_duration_is_no_reason_to_sort(tmp_path):
    laps = CLEAN.with_columns(time=pl.col("x").abs().shuffle(0) + 60)
    assert [code["name"] for code in load(tmp_path, laps).codebook["columns"]] == ["time", "x"]


def test_nothing_crosses_a_long_gap(tmp_path):
    frame = CLEAN.with_columns(pl.col("time") + pl.duration(days=19 * (pl.int_range(400) // 50)))
    data = load(tmp_path, frame.with_columns(pl.when(pl.int_range(400) != 50).then("x")))
    assert [row for row in range(1, 400) if not crosses(data, row)] == list(range(50, 400, 50))
    assert data.train.inputs[50, 0] == 0  # the mean, and not the value of 19 days ago
    assert [scored_rows(split) for split in data.splits] == [[*range(280)], [*range(280, 340)], [*range(340, 400)]]
    assert any("at 7 of the rows, first at row 51" in note for note in data.notes)


@pytest.mark.parametrize(
    "keep",
    [
        pl.col("time").dt.weekday() < 6,
        (pl.col("time").dt.weekday() < 6) & pl.col("time").dt.hour().is_between(9, 16),
        ~pl.int_range(pl.len()).is_between(100, 108),
    ],
    ids=["weekends", "office hours", "a few rows"],
)
def test_ordinary_gaps_change_nothing(tmp_path, keep):
    frame = hourly(2000).filter(keep)
    assert load(tmp_path, frame).checksum() == load(tmp_path, frame.drop("time")).checksum()


def y_in_order(folder, frame, **options):
    return load(folder, frame.write_csv(), **options).train.targets.tolist()


def every(interval, start, rows):
    times = pl.datetime_range(start, datetime(2200, 1, 1), interval, eager=True).head(rows)
    return hourly(rows).with_columns(time=times)


def in_parts(frame, *parts):
    return frame.with_columns(**{part: getattr(pl.col("time").dt, part)() for part in parts}).drop("time")


@pytest.mark.parametrize(
    ("frame", "form"),
    [
        (every("1d", datetime(2019, 1, 1), 720), "%y/%m/%d"),
        (every("1mo", datetime(1945, 1, 1), 900), "%m/%d/%y"),
        (every("1mo", datetime(1969, 1, 1), 1200), "%F"),
        (every("1mo", datetime(1990, 1, 1), 300), "%YM%m"),
        (every("1d", datetime(2021, 3, 1), 300), "%d%b%Y"),
    ],
    ids=["year first", "two-digit years past 1969", "a real century", "1990M01", "01Mar2021"],
)
def test_dates_whose_years_are_short_or_oddly_placed(tmp_path, frame, form):
    for saved in frame, frame.reverse(), frame.sample(fraction=1, shuffle=True, seed=0):
        assert y_in_order(tmp_path, written(saved, form)) == pytest.approx(frame["y"].to_list(), abs=1e-6)


@pytest.mark.parametrize("parts", [("date", "hour"), ("year", "month", "day", "hour")])
def test_a_time_in_several_columns_orders_the_rows_and_finds_no_false_gap(tmp_path, parts):
    frame = every("1h", datetime(2019, 12, 20), 2000)  # across a new year and a leap day
    days_newest_first = frame.sort(pl.col("time").dt.date(), descending=True, maintain_order=True)
    for saved in frame, frame.reverse(), days_newest_first:
        options = {"time": "year"} if saved is days_newest_first and "year" in parts else {}
        data = load(tmp_path, in_parts(saved, *parts).write_csv(), **options)
        assert data.train.targets.tolist() == pytest.approx(frame["y"].to_list(), abs=1e-6)
        assert not any(note.startswith("gaps") for note in data.notes)
        assert "hour" in [code["name"] for code in data.codebook["columns"]]


def test_a_date_in_parts_is_pythons_date():
    rng = random.Random(0)
    moments = [datetime(1700, 1, 1, tzinfo=UTC) + timedelta(hours=rng.randrange(5_000_000)) for _ in range(2000)]
    parts = ["year", "month", "day", "hour"]
    columns = [torch.tensor([getattr(moment, part) for moment in moments], dtype=torch.float64) for part in parts]
    joined = join_times(columns, TimeRule(parts, "date", parts=parts))
    assert joined.tolist() == [moment.timestamp() for moment in moments]


def test_a_birthday_does_not_outrank_a_column_of_steps(tmp_path):
    frame = CLEAN.select("x", "y", born=pl.col("time").shuffle(0), step=pl.int_range(400))
    assert y_in_order(tmp_path, frame.reverse()) == pytest.approx(frame["y"].to_list(), abs=1e-6)


def test_periods_saved_by_pandas_order_the_rows(tmp_path):
    frame = CLEAN.reverse().to_pandas()
    frame.assign(time=frame["time"].dt.to_period("h")).to_parquet(tmp_path / "periods")
    assert load_path(tmp_path / "periods").checksum() == load(tmp_path, CLEAN).checksum()

"""A results folder of each released format opens, whole. Never rewrite those in tests/folders."""

import shutil

import polars as pl
import pytest
import torch

import dlstm
from dlstm.results.folder import FORMAT_VERSION, TABLES
from dlstm.results.schema import schemas
from helpers import FOLDERS
from results.samples import contents


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_folder_is_read_as_it_was_written_and_stays_unchanged(version):
    folder = FOLDERS / f"format-{version}"
    before = contents(folder)
    results = dlstm.Results(folder)
    assert results.manifest["format"] == version
    for table, schema in schemas([]).items():
        assert results.table(table).columns[: len(schema.names)] == schema.names
    for file in folder.glob("*/*.parquet"):
        stored = pl.read_parquet(file)
        assert results.table(file.parent.name).select(stored.columns).equals(stored)
    assert contents(folder) == before


@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_from_before_taps_has_none(version):
    results = dlstm.Results(FOLDERS / f"format-{version}")
    assert results.trials.select("input_taps", "output_taps").unique().rows() == [(1, 1)]
    assert results.taps.is_empty()


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_an_old_folder_opens_exports_and_resumes(version, tmp_path):
    old = dlstm.Results(shutil.copytree(FOLDERS / f"format-{version}", tmp_path / "old"))
    trials = old.trials
    assert sorted(trials["origin"]) == ["finalist", "listed", "search", "search"]
    assert (len(old.epochs), set(old.blocks["trial"])) == (8, set(trials["trial"]))
    listed = trials.filter(origin="listed")["trial"].item()
    assert old.network(listed)(torch.ones(1, 3, 1)).shape == (1, 3, 2)
    assert (dlstm.export(old, listed) / "weights.pt").exists()

    resumed = dlstm.sweep(old.path / "sweep.yaml", old.path, settings=["seeds=2"], progress=False).trials
    assert len(resumed) == 6
    assert resumed.select(trials.columns).head(4).equals(trials)
    assert resumed["config"].filter(resumed["origin"] == "listed").n_unique() == 1
    assert resumed.tail(2)["forward_us"].min() > 0
    assert dlstm.Results(old.path).manifest["format"] == FORMAT_VERSION
    for table in TABLES:
        assert pl.read_parquet(old.path / table / "*.parquet").equals(old.table(table))

"""`dlstm.Blocks`: what each block and tap of the trained networks does, and which blocks the task needs."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dlstm.analysis.block_findings import BlockFindings
from dlstm.analysis.commands import Commands
from dlstm.analysis.evidence import HAS_SYMMETRIES, Evidence, RankedTrials, judgeable
from dlstm.analysis.folders import open_folders
from dlstm.analysis.margin import Margin
from dlstm.analysis.matrices import UNIT_GROUPS, BandTest, band_sentence, band_test, recurrent_strengths
from dlstm.analysis.ranking import matching_name, with_names
from dlstm.analysis.taps import TapFindings, mean_taps
from dlstm.results.folder import Folder
from dlstm.results.reader import Results, reading
from dlstm.support.files import refuse_link_out_of

STUDY = "study"  # the results folder of a block study, inside the folder that it studies


class BandFindings(NamedTuple):
    """Whether the full matrix of one configuration has learned to work as a stack. `Blocks.bands` returns these."""

    row: Mapping[str, Any]  # of the ranking
    bands: list[BandTest]  # one for each seed

    def sentence(self) -> str:
        """Return the verdict, with its figures."""
        return f"{self.row['variant']}: in {self.row['name']}, {band_sentence(self.bands)}"


class Blocks:
    """What the blocks of a results folder's networks do, and which of them the task needs.

    It reads the folder and any block study in it, and trains nothing. `dlstm.study_blocks` runs a study.

    Args:
        folder: A results folder, as a path or as `dlstm.Results`.
        margin: How much worse a score may be and still count as kept, as for `dlstm.compare`.

    Example:
        >>> import dlstm
        >>> blocks = dlstm.Blocks("runs/quickstart")
        >>> tables = {network.title: network.table for network in blocks.networks()}
    """

    def __init__(self, folder: Results | str | Path, *, margin: str | float | None = None) -> None:
        [self.results] = open_folders(folder)
        self.margin = Margin.parse(margin)
        study = self.results.path / STUDY
        refuse_link_out_of(self.results.path, study)
        self.without_study = RankedTrials.read([self.results], self.margin)
        self.with_study = self.without_study
        if Folder(study).files("trials"):
            self.with_study = RankedTrials.read([self.results, Results(study)], self.margin)

    def networks(self, *, variant: str = "", architecture: str = "", most: int | None = None) -> list[BlockFindings]:
        """Return the findings on each network with extra blocks, best first within each variant.

        Args:
            variant: Only the task variant with this label.
            architecture: Only this family, or the architecture of this name.
            most: The most networks of each variant. By default there is no limit.

        Example:
            >>> import dlstm
            >>> networks = dlstm.Blocks("runs/quickstart").networks(most=1)
            >>> verdicts = [network.table.select("meaning", "verdict") for network in networks]
        """
        rows = _chosen_rows(self._judgeable, variant, architecture, most).to_dicts()
        commands = Commands([self.results])
        return [BlockFindings(Evidence(row, self.with_study), commands, self._study_options(row)) for row in rows]

    def bands(self, *, variant: str = "", architecture: str = "", most: int | None = None) -> list[BandFindings]:
        """Return, for each unconstrained d-LSTM, whether its matrix has learned to work as a stack.

        The units of such a network are interchangeable, so it has no blocks to judge.

        Args:
            variant: Only the task variant with this label.
            architecture: Only this family, or the architecture of this name.
            most: The most networks of each variant. By default there is no limit.

        Example:
            >>> import dlstm
            >>> [best] = dlstm.Blocks("runs/quickstart").bands(most=1)
            >>> "stack-like band" in best.sentence()
            True
        """
        has_lags = pl.col("forward_us").is_not_null()  # lags and times are measured together
        has_enough_units = pl.col("layers") * pl.col("width") >= 2 * UNIT_GROUPS
        candidates = with_names(self.without_study.ranked.filter(HAS_SYMMETRIES, has_lags, has_enough_units))
        findings = []
        for row in _chosen_rows(candidates, variant, architecture, most).to_dicts():
            tests = reading([self.results], partial(self._band_tests, row))
            if tests:
                findings.append(BandFindings(row, tests))
        return findings

    def taps(self, *, variant: str = "", architecture: str = "", most: int | None = None) -> list[TapFindings]:
        """Return, for each network with a delay line, how much it uses each tap. The best comes first.

        Args:
            variant: Only the task variant with this label.
            architecture: Only this family, or the architecture of this name.
            most: The most networks of each variant. By default there is no limit.

        Example:
            >>> import dlstm
            >>> tables = [network.table for network in dlstm.Blocks("runs/quickstart").taps(most=1)]
        """
        candidates = self.without_study.ranked.join(self._taps, "config", "semi", maintain_order="left")
        chosen = _chosen_rows(candidates, variant, architecture, most)
        rows = self.without_study.differences_among(chosen).ranked.to_dicts()
        return [TapFindings(row, mean_taps(self._taps.filter(config=row["config"]))) for row in rows]

    @cached_property
    def _taps(self) -> pl.DataFrame:
        """The table `taps`, with each trial's `config`."""

        def read() -> pl.DataFrame:
            tables = self.results.scan()
            return tables["taps"].join(tables["trials"].select("trial", "config"), "trial").collect()

        return reading([self.results], read)

    @cached_property
    def _judgeable(self) -> pl.DataFrame:
        """The networks that the user listed or had studied, without the sparser ones that a study only tried."""
        ranked = self.with_study.ranked
        same_network = ("variant", "architecture", "relax_after")
        studied = ranked.filter(pl.col("block_penalty") > 0)  # a study gives penalties only to what it studies
        asked_for = pl.concat([self.without_study.ranked.select(same_network), studied.select(same_network)])
        rows = judgeable(ranked).join(asked_for, same_network, "semi", maintain_order="left")
        # A repaired folder may have lost the measurements of a network's blocks.
        return with_names(rows.join(self.with_study.blocks, "config", "semi", maintain_order="left"))

    def _study_options(self, row: Mapping[str, Any]) -> list[str]:
        is_relaxed = row["relax_after"] > 0 and row["architecture"] not in self.without_study.ranked["architecture"]
        options = ["--relax" if is_relaxed else "--study"]
        if self.margin.amount is not None:
            options += ["--margin", self.margin.text(self.margin.amount)]
        return options

    def _band_tests(self, row: Mapping[str, Any]) -> list[BandTest]:
        """Return the test of each seed of a configuration whose weights are in the folder."""
        tables = self.results.scan()
        units = tables["units"].join(tables["trials"].filter(config=row["config"]), "trial", "semi")
        lags_by_trial = units.sort("trial", "unit").group_by("trial", maintain_order=True).agg("lag").collect()
        return [
            band_test(recurrent_strengths(self.results, trial, row), lags)
            for trial, lags in lags_by_trial.rows()
            if self.results.has_weights(trial)
        ]


def _chosen_rows(ranked: pl.DataFrame, variant: str, architecture: str, most: int | None) -> pl.DataFrame:
    if variant:
        ranked = ranked.filter(variant=variant)
    ranked = matching_name(ranked, architecture)
    if most:
        ranked = ranked.filter(pl.int_range(pl.len()).over("variant") < most)
    return ranked

"""`dlstm.Blocks`: what each block of the trained networks does, and which ones the task needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dlstm.analysis.band import GROUPS, Band, band_in_words, band_of
from dlstm.analysis.evidence import HAS_SYMMETRIES, Evidence, Link, Trained, subjects
from dlstm.analysis.folders import opened
from dlstm.analysis.margin import Margin
from dlstm.analysis.matrices import recurrent_strengths
from dlstm.analysis.ranking import called, named
from dlstm.analysis.sheets import Column, Sheet, field
from dlstm.analysis.verdicts import Verdicts, judge
from dlstm.analysis.words import listing, shown, with_interval
from dlstm.results.folder import Folder
from dlstm.results.reader import Results, architecture_of, reading
from dlstm.spec.architecture import Architecture

STUDY = "study"  # the results folder of a block study, inside the one that it is about
_GATES = ("rms_input", "rms_forget", "rms_cell", "rms_output")
_COUNTS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def meaning(link: Link, inputs: str) -> str:
    """Where every layer reads the input they all stand at one position, so each block looks one step back."""
    ahead = link.target - link.source - 1 if inputs == "first" else -1
    steps = f"{_COUNTS[abs(ahead)] if abs(ahead) < len(_COUNTS) else abs(ahead)} step{'s' * (abs(ahead) > 1)}"
    when = "same position" if ahead == 0 else f"{steps} {'ahead' if ahead > 0 else 'back'}"
    return f"layer {link.source} to {'itself' if link.source == link.target else link.target}, {when}"


def as_yaml(architecture: Architecture) -> str:
    """An entry of a sweep file's `architectures`."""
    ends = {"inputs": "first", "outputs": "last"}
    described = {"family": "custom"} | {key: vars(architecture)[key] for key in ("pattern", "width", "delay", *ends)}
    return f"{{{', '.join(f'{key}: {value}' for key, value in described.items() if ends.get(key) != value)}}}"


@dataclass(frozen=True)
class BlockFindings:
    """About one configuration of one task variant."""

    evidence: Evidence

    @cached_property
    def verdicts(self) -> Verdicts:
        return judge(self.evidence)

    @property
    def title(self) -> str:
        row = self.evidence.row
        return f"{row['variant']}: {row['name']} ({row['pattern']}, delay {row['delay']}, seeds: {row['complete']})"

    @cached_property
    def growth(self) -> pl.DataFrame:
        return self.evidence.trained.growth.filter(config=self.evidence.row["config"]).sort("target", "source", "epoch")

    @cached_property
    def table(self) -> pl.DataFrame:
        """One row for each non-empty block, with means over the seeds. The extra blocks come first."""
        evidence, row, place = self.evidence, self.evidence.row, ["source", "target"]
        means = evidence.trained.blocks.filter(config=row["config"]).group_by(*place, "extra", "gated")
        start = self.growth.filter(epoch=0).select(*place, rms_at_start="rms")
        table = means.agg(pl.col("rms", *_GATES, "opening", "ablation").mean()).join(start, place, "left")
        table = table.sort(~pl.col("extra"), "target", "source")
        each = [Link(*link) for link in table.select(place).rows()]
        by_penalty = {penalty: evidence.survivors(penalty) for penalty in evidence.penalties if penalty}
        survived = (
            " ".join(f"{sum(link in seed for seed in seeds)}/{len(seeds)}" for seeds in by_penalty.values())
            for link in each
        )
        return table.with_columns(
            meaning=pl.Series([meaning(link, row["inputs"]) for link in each]),
            survives=pl.when("extra").then(pl.Series(survived)),
            verdict=pl.when("extra").then(pl.Series([self.verdicts.of(link) for link in each])),
        )

    def sheet(self) -> Sheet:
        def brief(name: str, header: str) -> Column:
            return Column(header, lambda row: None if row[name] is None else f"{row[name]:.2g}")

        columns = [
            *(field("meaning", "block", is_words=True), brief("rms_at_start", "start"), brief("rms", "rms")),
            *(brief(name, header) for name, header in zip(_GATES, "ifgo", strict=True)),
            *[brief("opening", "open")] * self.table["gated"].any(),
            brief("ablation", "ablation"),
            *[field("survives")] * any(self.evidence.penalties),
            field("verdict", is_words=True),
        ]
        return Sheet.of(self.table.to_dicts(), columns)

    def sentences(self) -> Iterator[str]:
        evidence, verdicts = self.evidence, self.verdicts
        for group in verdicts.needed:
            blocks, row = sorted(group), evidence.retrained(evidence.extras - group)
            subject = f"Block {blocks[0]} is needed: without it"
            if len(blocks) > 1:
                subject = f"One of these is needed: {listing([*map(str, blocks)], 'or', 99)}. Without any of them"
            yield f"{subject}, {self._change(row) if row else 'the input cannot reach the output within the delay'}."
        if verdicts.sparsest == frozenset():
            yield f"No extra block is needed: without them all, {self._change(evidence.retrained(()))}."
        elif verdicts.wanted:
            used = listing([str(link) for link in sorted(verdicts.used) if verdicts.of(link) == "used"]) or "none"
            yield f"Extra blocks that are used: {used}. To learn which are needed, run dlstm blocks with --study."
        elif not verdicts.needed:
            yield "No single block was shown to be needed, though some removals may hurt. More seeds would tell."
        if self.sparsest:
            margin = evidence.margin.in_words(evidence.row)
            yield f"The sparsest pattern that kept the score to within {margin}: {self.sparsest}"

    @property
    def sparsest(self) -> str | None:
        """As an entry for a sweep file."""
        row = None if self.verdicts.sparsest is None else self.evidence.retrained(self.verdicts.sparsest)
        return as_yaml(architecture_of(row)) if row else None

    def key(self) -> str:
        penalties = ", ".join(shown(penalty) for penalty in self.evidence.penalties if penalty)
        survives = f" survives: in how many seeds it still works at block_penalty {penalties}." * bool(penalties)
        return f"RMS at the start, at the best epoch, and by gate. ablation: the rise in validation loss.{survives}"

    def _change(self, row: Mapping[str, Any] | None) -> str:
        assert row is not None
        after, before = (with_interval(each, "valid_score") for each in (row, self.evidence.row))
        return f"the validation {row['metric']} is {after}, against {before}"


class BandFindings(NamedTuple):
    row: Mapping[str, Any]  # of the ranking
    bands: list[Band]  # one for each seed

    def sentence(self) -> str:
        return f"{self.row['variant']}: in {self.row['name']}, {band_in_words(self.bands)}"


class Blocks:
    """The findings of a results folder and of any study in it, best architecture first within each variant."""

    def __init__(self, folder: Results | str | Path, *, margin: str | float | None = None) -> None:
        [self.results], self.margin = opened(folder), Margin.parse(margin)
        self.own = trained = Trained.read([self.results])
        if Folder(study := self.results.path / STUDY).files("trials"):
            trained = Trained.read([self.results, Results(study)])
        self.trained = trained._replace(ranked=named(trained.ranked))

    @cached_property
    def subjects(self) -> pl.DataFrame:
        """Not the patterns that a study only tried on its way. It gives penalties to none of those."""
        ranked, same = self.trained.ranked, ("variant", "architecture", "relax_after")
        asked = pl.concat([self.own.ranked.select(same), ranked.filter(pl.col("block_penalty") > 0).select(same)])
        return named(subjects(ranked).join(asked, same, "semi", maintain_order="left"))

    def networks(self, *, variant: str = "", architecture: str = "", most: int | None = None) -> list[BlockFindings]:
        """For each configuration with extra blocks: at `most` so many of each variant."""
        rows = _chosen(self.subjects, variant, architecture, most)
        return [BlockFindings(Evidence(row, self.trained, self.margin)) for row in rows]

    def bands(self, *, variant: str = "", architecture: str = "", most: int | None = None) -> list[BandFindings]:
        """For each unconstrained d-LSTM, whose blocks are arbitrary."""
        measured = pl.col("forward_us").is_not_null() & (pl.col("layers") * pl.col("width") >= 2 * GROUPS)
        rows = _chosen(named(self.own.ranked.filter(HAS_SYMMETRIES, measured)), variant, architecture, most)
        found = (BandFindings(row, reading([self.results], partial(self._bands_of, row))) for row in rows)
        return [each for each in found if each.bands]

    def _bands_of(self, row: Mapping[str, Any]) -> list[Band]:
        tables = self.results.scan()
        units = tables["units"].join(tables["trials"].filter(config=row["config"]), "trial", "semi")
        lags = units.sort("trial", "unit").group_by("trial", maintain_order=True).agg("lag").collect()
        kept = ((trial, each) for trial, each in lags.rows() if self.results.has_weights(trial))
        return [band_of(recurrent_strengths(self.results, trial, row), each) for trial, each in kept]


def _chosen(rows: pl.DataFrame, variant: str, architecture: str, most: int | None) -> list[dict[str, Any]]:
    rows = called(rows.filter(variant=variant) if variant else rows, architecture)
    return rows.filter(pl.int_range(pl.len()).over("variant") < (most or len(rows))).to_dicts()

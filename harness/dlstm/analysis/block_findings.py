"""What is known about the blocks of one network, as a table and in sentences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from dlstm.analysis.commands import Commands
from dlstm.analysis.evidence import Evidence, Link, links_of
from dlstm.analysis.lookahead import greatest_loss
from dlstm.analysis.text_tables import TextTable, plain_column, two_digit_column
from dlstm.analysis.unsettled import OpenPoint, Question, too_little_test_data
from dlstm.analysis.verdicts import BlockVerdicts, judge
from dlstm.analysis.words import listing, shown, with_interval
from dlstm.results.reader import architecture_of
from dlstm.spec.architecture import Architecture

_GATE_HEADERS = {"rms_input": "i", "rms_forget": "f", "rms_cell": "g", "rms_output": "o"}
_NUMBER_WORDS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six", 7: "seven", 8: "eight", 9: "nine"}


@dataclass(frozen=True)
class BlockFindings:
    """What is known about the blocks of one configuration. `Blocks.networks` returns these."""

    evidence: Evidence
    commands: Commands
    study_options: Sequence[str]  # those of the `dlstm blocks` command that studies this network

    @property
    def name(self) -> str:
        """The configuration's name."""
        return str(self.evidence.row["name"])

    @property
    def title(self) -> str:
        """The task variant and the network, in one line."""
        row = self.evidence.row
        return f"{row['variant']}: {row['name']} ({row['pattern']}, delay {row['delay']}, seeds: {row['complete']})"

    @cached_property
    def verdicts(self) -> BlockVerdicts:
        """Which extra blocks are needed, and which are used."""
        return judge(self.evidence)

    @cached_property
    def growth(self) -> pl.DataFrame:
        """The `rms` of each block after each `epoch`, as the mean over the seeds."""
        return self.evidence.trials.growth.filter(config=self.evidence.row["config"]).sort("target", "source", "epoch")

    @cached_property
    def table(self) -> pl.DataFrame:
        """One row for each non-empty block, with its means over the seeds and its verdict. Extra blocks come first."""
        row = self.evidence.row
        by_block = self.evidence.trials.blocks.filter(config=row["config"]).group_by(
            "source", "target", "extra", "gated"
        )
        means = by_block.agg(pl.col("rms", *_GATE_HEADERS, "opening", "ablation").mean())
        at_start = self.growth.filter(epoch=0).select("source", "target", rms_at_start="rms")
        table = means.join(at_start, ["source", "target"], "left").sort(~pl.col("extra"), "target", "source")
        links = links_of(table)
        return table.with_columns(
            meaning=pl.Series([meaning(link, row["inputs"]) for link in links]),
            survives=pl.when("extra").then(pl.Series(self._survival_counts(links))),
            verdict=pl.when("extra").then(pl.Series([self.verdicts.of(link) for link in links])),
        )

    @property
    def sparsest(self) -> str | None:
        """The sparsest network that kept the score, as an entry for a sweep file's `architectures`, if one is known."""
        row = self._sparsest_row
        return None if row is None else _sweep_entry(architecture_of(row))

    @property
    def sparsest_is_shown(self) -> bool:
        """Whether the test split shows `sparsest` to be within the margin. It was chosen on validation."""
        row = self._sparsest_row
        return row is not None and (row["verdict"] == "baseline" or row["within_margin"] == "yes")

    def text_table(self) -> TextTable:
        """Return `table` as text."""
        columns = [
            plain_column("meaning", "block", left_aligned=True),
            two_digit_column("rms_at_start", "start"),
            two_digit_column("rms", "rms"),
            *(two_digit_column(name, header) for name, header in _GATE_HEADERS.items()),
        ]
        if self.table["gated"].any():
            columns.append(two_digit_column("opening", "open"))
        columns.append(two_digit_column("ablation", "ablation"))
        if self.evidence.penalties:
            columns.append(plain_column("survives"))
        columns.append(plain_column("verdict", left_aligned=True))
        return TextTable.of(self.table.to_dicts(), columns)

    def legend(self) -> str:
        """Return what the columns of the text table mean."""
        text = (
            "The RMS of each block's weights at the start, at the best epoch, and by gate. "
            "ablation: the rise in validation loss when the block is zeroed."
        )
        if self.evidence.penalties:
            penalties = ", ".join(map(shown, self.evidence.penalties))
            text += f" survives: in how many seeds the block is still used at block_penalty {penalties}."
        return text

    def sentences(self) -> Iterator[str]:
        """Yield the verdicts in sentences."""
        verdicts = self.verdicts
        if not self.evidence.beats_constant:
            yield "It is not shown to beat a constant answer, so it says nothing about which blocks are needed."
            return
        for group in verdicts.needed:
            blocks = listing([str(link) for link in sorted(group)], "or", most=len(group))
            consequence = self._consequence(self.evidence.extras - group)
            if len(group) == 1:
                yield f"Block {blocks} is needed: without it, {consequence}."
            else:
                yield f"One of these is needed: {blocks}. Without any of them, {consequence}."
        if verdicts.sparsest == frozenset() and self.sparsest_is_shown:
            yield f"No extra block is needed: without them all, {self._consequence(frozenset())}."
        elif verdicts.wanted:
            used = [str(link) for link in sorted(verdicts.used) if verdicts.of(link) == "used"]
            yield f"Extra blocks that are used, which does not show a need: {listing(used) if used else 'none'}."
        elif not verdicts.needed:
            yield "No block is shown to be needed, though some removals may hurt."

        row = self._sparsest_row
        if row is not None:
            margin = self.evidence.trials.margin.text(row["margin"])
            if self.sparsest_is_shown:
                yield f"The sparsest pattern that is shown to keep the score to within {margin}: {self.sparsest}"
            else:
                yield (
                    f"The sparsest pattern that kept the validation score is {self.sparsest}. Its test score differs "
                    f"by {with_interval(row, 'difference', '+')}, which is not shown to be within {margin}."
                )

    def open_points(self) -> list[OpenPoint]:
        """Return what the verdicts leave open, with the commands that would settle it."""
        if not self.evidence.beats_constant:
            return []
        return [*self._missing_evidence(), *self._short_training()]

    def _short_training(self) -> list[OpenPoint]:
        without_needed = (self.evidence.retrained(self.evidence.extras - group) for group in self.verdicts.needed)
        if not any(row is not None and row["still_improving"] for row in without_needed):
            return []
        text = (
            f"Without the blocks that it needs, {self.name} was still improving at the last epoch, so they may only "
            "speed up its training. Train longer, and study that folder"
        )
        return [OpenPoint("still improving", text, self.commands.more_epochs(self.evidence.row))]

    def _missing_evidence(self) -> list[OpenPoint]:
        row = self.evidence.row
        study = self.commands.block_study(self.study_options)
        if self.verdicts.wanted and row["seeds"] > 1:
            return [OpenPoint("no study", "To learn which blocks are needed, retrain without them", study)]
        sparsest = self._sparsest_row
        if sparsest is not None and sparsest["within_margin"] == "undecided" and sparsest["limited_by"] == "test data":
            text = f"whether the sparsest pattern keeps the score of {self.name}"
            question = Question(text, sparsest, "test data", greatest_loss(sparsest))
            return [too_little_test_data([question], self.commands, "blocks")]
        if sparsest is not None and sparsest["within_margin"] != "undecided" and self._has_a_verdict:
            return []
        seeds = self.commands.more_seeds(row)
        text = "There are too few seeds to tell which blocks are needed. Train more, and study the blocks"
        return [OpenPoint("seeds", text, seeds and f"{seeds} && {study}")]

    @property
    def _has_a_verdict(self) -> bool:
        """Whether some block is needed, or else none at all was worth keeping."""
        return bool(self.verdicts.needed) or self.verdicts.sparsest == frozenset()

    @property
    def _sparsest_row(self) -> Mapping[str, Any] | None:
        return None if self.verdicts.sparsest is None else self.evidence.retrained(self.verdicts.sparsest)

    def _consequence(self, kept: frozenset[Link]) -> str:
        """Return what happens to the network with only these extra blocks, once that is known."""
        row = self.evidence.retrained(kept)
        if row is None:
            return "the input cannot reach the output within the delay"
        before = shown(self.evidence.row["test_score"])
        return f"the test {row['metric']} of {before} changes by {with_interval(row, 'difference', '+')}"

    def _survival_counts(self, links: list[Link]) -> list[str]:
        """Return for each block how many seeds still use it at each penalty, such as `3/3 1/3 0/3`."""
        by_penalty = [self.evidence.survivors(penalty) for penalty in self.evidence.penalties]
        cells = []
        for link in links:
            counts = [f"{sum(link in used for used in by_seed)}/{len(by_seed)}" for by_seed in by_penalty]
            cells.append(" ".join(counts))
        return cells


def meaning(link: Link, inputs: str) -> str:
    """Return what a block connects, and which position it sees, such as `layer 1 to 3, one step ahead`.

    If only the first layer reads the input, each layer works one position behind the layer below it. If every layer
    reads the input, they all work at one position, so each block sees one step back.
    """
    ahead = link.target - link.source - 1 if inputs == "first" else -1
    distance = abs(ahead)
    steps = "one step" if distance == 1 else f"{_NUMBER_WORDS.get(distance, distance)} steps"
    if ahead == 0:
        position = "same position"
    elif ahead > 0:
        position = f"{steps} ahead"
    else:
        position = f"{steps} back"
    target = "itself" if link.source == link.target else link.target
    return f"layer {link.source} to {target}, {position}"


def _sweep_entry(architecture: Architecture) -> str:
    """Return a d-LSTM as an entry of a sweep file's `architectures`."""
    entry = f"family: custom, pattern: {architecture.pattern}, width: {architecture.width}, delay: {architecture.delay}"
    if architecture.inputs != "first":
        entry += f", inputs: {architecture.inputs}"
    if architecture.outputs != "last":
        entry += f", outputs: {architecture.outputs}"
    if architecture.input_taps > 1:
        entry += f", input_taps: {architecture.input_taps}"
    if architecture.output_taps > 1:
        entry += f", output_taps: {architecture.output_taps}"
    return "{" + entry + "}"

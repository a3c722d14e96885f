"""What the trials in some folders say about one network's extra blocks.

An extra block is one that a stack does not have: a skip past a layer, or feedback to a lower one.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import polars as pl

from dlstm.analysis.differences import Differences
from dlstm.analysis.folders import like_for_like
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import (
    HAS_SCORE,
    IS_RANKED,
    NEVER_FAILED,
    SETTINGS,
    ranking,
    with_names,
    with_still_improving,
)
from dlstm.analysis.sampling import ConstantParts, PartScores
from dlstm.results.reader import Results, config_of, reading
from dlstm.spec.pattern import EMPTY, fill, is_extra, links
from dlstm.spec.records import Config
from dlstm.support.errors import SpecError

# Units that all read the input and all feed the read-out are interchangeable, so blocks of them are arbitrary.
HAS_SYMMETRIES = (pl.col("family") == "unconstrained") & (pl.col("inputs") == "all") & (pl.col("outputs") == "all")
# A stack of n layers has 2n - 1 blocks.
HAS_EXTRAS = (pl.col("pattern").str.count_matches("[xg]") > 2 * pl.col("layers") - 1) & ~HAS_SYMMETRIES

# Zeroing a used block raises the validation loss by more than this. The loss is in nats or on a standardised target.
USED_ABLATION = 0.002
_SIMILAR_PARAMS = 0.1  # as a share of the network's parameters
# Networks that agree in these columns differ only in their pattern, width and penalty.
_COMPARABLE = (
    *("variant", "layers", "delay", "inputs", "outputs", "input_taps", "output_taps"),
    *(setting for setting in SETTINGS if setting != "block_penalty"),
)


class Link(NamedTuple):
    """The place of a block: the layer that it reads and the layer that it feeds, both counted from 1."""

    source: int
    target: int

    def __str__(self) -> str:
        return f"{self.source} to {self.target}"


Links: TypeAlias = frozenset[Link]
Effect: TypeAlias = Literal["kept", "worse", "unclear"]  # on the score, of leaving some blocks out


class RankedTrials(NamedTuple):
    """The ranking of some folders, with the measurements of its trials' blocks."""

    ranked: pl.DataFrame  # with names
    blocks: pl.DataFrame  # the table `blocks`, with each trial's `config`
    growth: pl.DataFrame  # the table `growth`, as the mean over the seeds of each `config`
    trials: pl.DataFrame
    test_parts: pl.DataFrame
    constant_parts: ConstantParts
    margin: Margin

    @classmethod
    def read(cls, sources: Sequence[Results], margin: Margin) -> Self:
        """Return the ranked trials of these folders."""

        def read_tables() -> tuple[ConstantParts, list[pl.DataFrame]]:
            tables, _, constant_parts = like_for_like(sources)
            trials = tables["trials"].filter(IS_RANKED)
            configs = trials.filter(status="complete").select("trial", "config")
            blocks = tables["blocks"].join(configs, "trial")
            growth = tables["growth"].join(configs, "trial")
            mean_growth = growth.group_by("config", "source", "target", "epoch").agg(pl.col("rms").mean())
            return constant_parts, pl.collect_all([trials, blocks, mean_growth, tables["test_parts"]])

        constant_parts, (trials, blocks, growth, test_parts) = reading(list(sources), read_tables)
        ranked = with_still_improving(with_names(ranking(trials)), trials)
        return cls(ranked, blocks, growth, trials, test_parts, constant_parts, margin)

    def differences_among(self, rows: pl.DataFrame) -> Differences:
        """Return the differences among some rows of `ranked`. Those among all rows would be slow in a large folder."""
        trials = self.trials.join(rows, "config", "semi")
        test_parts = self.test_parts.filter(pl.col("trial").is_in(trials["trial"].implode()))
        constant_parts = {
            label: self.constant_parts[label] for label in set(rows["variant"]) & set(self.constant_parts)
        }
        return Differences.of(rows, PartScores.of(trials, test_parts, constant_parts), self.margin)


@dataclass(frozen=True)
class Evidence:
    """The trainings that bear on one configuration: at other penalties, and with some extra blocks left out."""

    row: Mapping[str, Any]  # the configuration's row in the ranking
    trials: RankedTrials

    @cached_property
    def config(self) -> Config:
        """The architecture and the training options of `row`."""
        return config_of(self.row)

    @cached_property
    def extras(self) -> Links:
        """The network's extra blocks."""
        places = links(self.row["pattern"])
        return frozenset(Link(source + 1, target + 1) for target, source in places if is_extra(target, source))

    @cached_property
    def config_by_penalty(self) -> dict[float, str]:
        """The `config` of this architecture at each `block_penalty` that it was trained with, least first."""
        rows = self._comparable.filter(architecture=self.row["architecture"]).sort("block_penalty")
        return dict(rows.select("block_penalty", "config").rows())

    @cached_property
    def penalties(self) -> list[float]:
        """The penalties above zero that this architecture was trained with, least first."""
        return [penalty for penalty in self.config_by_penalty if penalty > 0]

    @property
    def beats_constant(self) -> bool:
        """Whether the network is shown to beat a constant answer."""
        return bool(self._rows_by_pattern[self.row["pattern"]]["beats_constant"])

    def with_only(self, kept: Iterable[Link]) -> Config | None:
        """Return the configuration with only these extra blocks.

        It is None if the input could then not reach the output within the delay.
        """
        cells = self.row["pattern"].split("/")
        kept = set(kept)

        def extra_cell(target: int, source: int) -> str:
            return cells[target][source] if Link(source + 1, target + 1) in kept else EMPTY

        try:
            architecture = self.config.architecture.rewired(fill(len(cells), extra_cell))
        except SpecError:
            return None
        return self.config._replace(architecture=architecture)

    def retrained(self, kept: Iterable[Link]) -> Mapping[str, Any] | None:
        """Return the ranking's row for the network with only these extra blocks, or None if it was not trained.

        That network has the same width, or else about as many parameters. The row is compared with the whole network.
        """
        config = self.with_only(kept)
        if config is None:
            return None
        return self._rows_by_pattern.get(str(config.architecture.pattern))

    def effect(self, kept: Links) -> Effect | None:
        """Return what retraining with only these extra blocks did to the score. None: it was not tried.

        `kept` steers the study, so it rests on validation alone. `worse` is a claim, which the test split must confirm.
        """
        if self.with_only(kept) is None:
            return "worse"
        row = self.retrained(kept)
        return None if row is None else row["effect"]

    def survivors(self, penalty: float) -> list[Links]:
        """Return, for each seed, the extra blocks that the network still uses after training with this penalty.

        The test is whether zeroing a block hurts, since a block can still work at a tiny size.
        """
        blocks = self.trials.blocks.filter("extra", config=self.config_by_penalty[penalty])
        by_seed = []
        for seed_blocks in blocks.partition_by("trial"):
            used = seed_blocks.filter(pl.col("ablation") > USED_ABLATION)
            by_seed.append(frozenset(links_of(used)))
        return by_seed

    @cached_property
    def _comparable(self) -> pl.DataFrame:
        return self.trials.ranked.filter(pl.col(name) == self.row[name] for name in _COMPARABLE)

    @cached_property
    def _rows_by_pattern(self) -> dict[str, Mapping[str, Any]]:
        """The comparable networks of this size and penalty, each with its `effect`."""
        own = self.row
        same_width = pl.col("width") == own["width"]
        similar_params = (pl.col("params") / own["params"] - 1).abs() <= _SIMILAR_PARAMS
        others = self._comparable.filter(same_width | similar_params, block_penalty=own["block_penalty"])
        # Rows of the same width come last, so they replace any other row of their pattern.
        others = others.sort(same_width, pl.col("config") == own["config"], maintain_order=True)
        differences = self.trials.differences_among(others.unique("pattern", keep="last"))
        others = differences.from_rows(differences.ranked, pl.lit(own["config"]))

        within_margin = self.trials.margin.covers(own)
        effect = (
            pl.when(within_margin & NEVER_FAILED)
            .then(pl.lit("kept"))
            .when(~within_margin & (pl.col("within_margin") == "no"))
            .then(pl.lit("worse"))
            .otherwise(pl.lit("unclear"))
        )
        return {row["pattern"]: row for row in others.with_columns(effect=effect).to_dicts()}


def links_of(blocks: pl.DataFrame) -> list[Link]:
    """Return the place of each row of a table of blocks."""
    return [Link(source, target) for source, target in blocks.select("source", "target").rows()]


def at_penalty(config: Config, penalty: float) -> Config:
    """Return the configuration with this `block_penalty`."""
    return config._replace(train=replace(config.train, block_penalty=penalty))


def judgeable(ranked: pl.DataFrame) -> pl.DataFrame:
    """Return the rows whose extra blocks can be judged, each network at its least penalty, best first."""
    penalty = pl.col("block_penalty")
    is_least_penalty = penalty == penalty.min().over("architecture", *_COMPARABLE)
    return ranked.filter(HAS_EXTRAS, HAS_SCORE).filter(is_least_penalty)

"""What the trials in some folders say about one network's extra blocks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import polars as pl

from dlstm.analysis.conditions import HAS_SCORE, NEVER_FAILED
from dlstm.analysis.folders import like_for_like
from dlstm.analysis.intervals import half_width, seed_noise
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import BETTER, IS_RANKED, SETTINGS, ranking
from dlstm.results.reader import Results, config_of, reading
from dlstm.spec.pattern import EMPTY, fill, is_extra, links
from dlstm.spec.records import Config
from dlstm.support.errors import SpecError


class Link(NamedTuple):
    source: int  # from 1
    target: int

    def __str__(self) -> str:
        return f"{self.source} to {self.target}"


Links: TypeAlias = frozenset[Link]
Effect = Literal["kept", "worse", "unclear"]

# Units that all read the input and all feed the read-out are interchangeable, so blocks of them are arbitrary.
HAS_SYMMETRIES = (pl.col("family") == "unconstrained") & (pl.col("inputs") == "all") & (pl.col("outputs") == "all")
HAS_EXTRAS = (pl.col("pattern").str.count_matches("[xg]") > 2 * pl.col("layers") - 1) & ~HAS_SYMMETRIES
HURTS = 0.002  # a rise in validation loss, which is in nats or on a standardised target
_SIMILAR_SIZE = 0.1
_KIN = ("variant", "layers", "delay", "inputs", "outputs", *(name for name in SETTINGS if name != "block_penalty"))


class Trained(NamedTuple):
    """The ranked trials of some folders."""

    ranked: pl.DataFrame
    blocks: pl.DataFrame  # with each trial's `config`
    growth: pl.DataFrame  # the mean over seeds

    @classmethod
    def read(cls, sources: Sequence[Results]) -> "Trained":
        def read() -> list[pl.DataFrame]:
            tables = like_for_like(sources)
            trials = tables["trials"].filter(IS_RANKED)
            configs = trials.filter(status="complete").select("trial", "config")
            growth = tables["growth"].join(configs, "trial").group_by("config", "source", "target", "epoch")
            return pl.collect_all([trials, tables["blocks"].join(configs, "trial"), growth.agg(pl.col("rms").mean())])

        trials, blocks, growth = reading(list(sources), read)
        return cls(ranking(trials), blocks, growth)


@dataclass(frozen=True)
class Evidence:
    """About the configuration of `row`: its trainings at other penalties, and with some extra blocks left out."""

    row: Mapping[str, Any]
    trained: Trained
    margin: Margin

    @cached_property
    def config(self) -> Config:
        return config_of(self.row)

    @cached_property
    def extras(self) -> Links:
        pattern = self.row["pattern"]
        return frozenset(Link(source + 1, target + 1) for target, source in links(pattern) if is_extra(target, source))

    @cached_property
    def penalties(self) -> dict[float, str]:
        """The `config` of this architecture at each penalty."""
        same = self._kin.filter(architecture=self.row["architecture"]).sort("block_penalty")
        return dict(same.select("block_penalty", "config").rows())

    def with_only(self, kept: Iterable[Link]) -> Config | None:
        """None if the input could then not reach the output within the delay."""
        cells, kept = self.row["pattern"].split("/"), set(kept)
        pattern = fill(len(cells), lambda i, j: cells[i][j] if (j + 1, i + 1) in kept else EMPTY)
        try:
            return self.config._replace(architecture=self.config.architecture.rewired(pattern))
        except SpecError:
            return None

    def retrained(self, kept: Iterable[Link]) -> Mapping[str, Any] | None:
        """The ranking's row for the network with only these extra blocks, at this width or else at about this size."""
        config = self.with_only(kept)
        return config and self._by_pattern.get(str(config.architecture.pattern))

    def effect(self, kept: Iterable[Link]) -> Effect | None:
        """Of retraining with only these extra blocks, on validation. None if that has not been done."""
        if self.with_only(kept := set(kept)) is None:
            return "worse"
        row = self.retrained(kept)
        return row["effect"] if row else None

    def survivors(self, penalty: float) -> list[Links]:
        """For each seed, the extra blocks whose ablation hurts. A block can still work at a tiny size."""
        blocks = self.trained.blocks.filter("extra", config=self.penalties[penalty])
        return [
            frozenset(
                Link(*link) for link in trial.filter(pl.col("ablation") > HURTS).select("source", "target").rows()
            )
            for trial in blocks.partition_by("trial")
        ]

    @cached_property
    def _kin(self) -> pl.DataFrame:
        return self.trained.ranked.filter(pl.col(name) == self.row[name] for name in _KIN)

    @cached_property
    def _by_pattern(self) -> dict[str, Mapping[str, Any]]:
        own, same_width = self.row, pl.col("width") == self.row["width"]
        similar = same_width | ((pl.col("params") / own["params"] - 1).abs() <= _SIMILAR_SIZE)
        loss = BETTER * (pl.lit(own["valid_score"], pl.Float64) - pl.col("valid_score"))
        half = half_width([seed_noise("valid_sd", "complete"), seed_noise("own_sd", "own_seeds")])
        effect = (
            pl.when(self.margin.keeps(own) & NEVER_FAILED)
            .then(pl.lit("kept"))
            .when(~self.margin.keeps(own) & (loss > half))
            .then(pl.lit("worse"))
            .otherwise(pl.lit("unclear"))
        )
        rivals = self._kin.filter(similar, block_penalty=own["block_penalty"]).sort(same_width, maintain_order=True)
        rivals = rivals.with_columns(own_sd=pl.lit(own["valid_sd"], pl.Float64), own_seeds=own["complete"])
        return {row["pattern"]: row for row in rivals.with_columns(effect=effect).to_dicts()}


def at_penalty(config: Config, penalty: float) -> Config:
    return config._replace(train=replace(config.train, block_penalty=penalty))


def subjects(ranked: pl.DataFrame) -> pl.DataFrame:
    """The configurations whose extra blocks mean something, each at its least penalty, in order of merit."""
    penalty = pl.col("block_penalty")
    return ranked.filter(HAS_EXTRAS, HAS_SCORE).filter(penalty == penalty.min().over("architecture", *_KIN))

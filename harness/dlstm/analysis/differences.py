"""Differences between test scores, with intervals that allow for the seeds and for the choice of test data."""

from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from dlstm.analysis.intervals import Noise, half_width
from dlstm.analysis.margin import Margin
from dlstm.analysis.ranking import DIRECTION
from dlstm.analysis.sampling import CONSTANT_CONFIG, PartScores

ALIKE = "cannot be told apart"

_ROUNDING = 1e-6  # a gain over a constant answer that is below this share of its score is rounding error
_ASSUMED_POSITIONS = 1000  # in the test split of a folder that does not say


@dataclass(frozen=True)
class Differences:
    """Compares rows of a ranking on the test split: with each other, with a constant answer, or with a given score."""

    ranked: pl.DataFrame  # every row that may be a reference
    part_scores: PartScores
    margin: Margin

    @classmethod
    def of(cls, ranked: pl.DataFrame, part_scores: PartScores, margin: Margin) -> Self:
        """Return the differences among a ranking's rows, which must have names.

        Its `ranked` has the further columns `test_positions` and `test_parts`, and those of `from_constant`.
        """
        sizes = part_scores.totals.select("config", "test_positions", test_parts="parts")
        differences = cls(ranked.join(sizes, "config", "left", maintain_order="left"), part_scores, margin)
        return replace(differences, ranked=differences.from_constant(differences.ranked))

    def from_rows(self, rows: pl.DataFrame, reference: pl.Expr) -> pl.DataFrame:
        """Return the rows, each compared with the row whose `config` is `reference`.

        The new columns are `baseline` (that row's name), `difference` with its `_low` and `_high`, `verdict`, `margin`
        in the score's units, `within_margin`, and `limited_by`, which says what makes the interval as wide as it is.
        """
        references = self._with_totals(self.ranked).select(
            reference="config",
            baseline="name",
            reference_score="test_score",
            reference_seed_variance=_SEED_VARIANCE,
            reference_seeds="complete",
            reference_seed_part_variance="seed_part_variance",
            margin=self.margin.around(pl.col("test_score")),
        )
        compared = self._with_sampling_error(rows.with_columns(reference=reference))
        compared = compared.join(references, "reference", "left", maintain_order="left")

        is_reference = pl.col("config") == pl.col("reference")
        reference_seeds = _seed_noise("reference_seed_variance", "reference_seed_part_variance", "reference_seeds")
        compared = compared.with_columns(
            difference=pl.when(~is_reference).then(pl.col("test_score") - pl.col("reference_score")),
            half=half_width([_OWN_SEEDS, reference_seeds, _test_data_noise(pl.lit(0.0))]),
        )

        difference, half, margin = pl.col("difference"), pl.col("half"), pl.col("margin")
        gain = DIRECTION * difference
        columns = compared.select(
            "baseline",
            "difference",
            difference_low=difference - half,
            difference_high=difference + half,
            verdict=_first_true(
                (is_reference, "baseline"),
                (gain > half, "better"),
                (gain < -half, "worse"),
                (gain.abs() <= half, ALIKE),
                (gain.is_not_null(), "too few seeds"),
            ),
            margin=margin,
            within_margin=_shown_to_reach(gain + margin, half),
            limited_by=_limited_by(
                pl.col("seed_variance") + pl.col("reference_seed_variance"),
                pl.col("seed_part_variance") + pl.col("reference_seed_part_variance"),
            ),
        )
        return rows.with_columns(columns)

    def from_constant(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows, each compared with a constant answer.

        The new columns are `gain` (positive if the row is better) with its `_low` and `_high`, and `beats_constant`.
        Only the choice of test data counts: if these trained networks beat a constant answer, the inputs carry a
        signal, whatever other seeds would do.
        """
        compared = self._with_sampling_error(rows.with_columns(reference=CONSTANT_CONFIG))
        half = half_width([_test_data_noise(4 * _typical_variance())])
        gain = DIRECTION * (pl.col("test_score") - pl.col("trivial_score"))
        compared = compared.with_columns(gain=gain, half=half)

        low = pl.col("gain") - pl.col("half")
        columns = compared.select(
            "gain",
            gain_low=low,
            gain_high=pl.col("gain") + pl.col("half"),
            beats_constant=(low > _ROUNDING * pl.col("trivial_score").abs()).fill_null(False),
        )
        return rows.with_columns(columns)

    def from_score(self, rows: pl.DataFrame, score: float) -> pl.DataFrame:
        """Return the rows with the columns `reaches` (`yes`, `no` or `undecided`) and `reach_limited_by`."""
        compared = self._with_totals(rows).with_columns(seed_variance=_SEED_VARIANCE)
        half = half_width([_OWN_SEEDS, _test_data_noise(_typical_variance())])
        columns = compared.with_columns(half=half).select(
            reaches=_shown_to_reach(DIRECTION * (pl.col("test_score") - score), pl.col("half")),
            reach_limited_by=_limited_by(pl.col("seed_variance"), pl.col("seed_part_variance")),
        )
        return rows.with_columns(columns)

    def _with_totals(self, rows: pl.DataFrame) -> pl.DataFrame:
        totals = self.part_scores.totals.drop("test_positions")
        rows = rows.join(totals, "config", "left", maintain_order="left")
        return rows.with_columns(pl.col("seed_part_variance").fill_null(0))

    def _with_sampling_error(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows with `seed_variance`, and with the sampling error of their difference from `reference`."""
        errors = self.part_scores.of_differences(rows.select("config", "reference"))
        rows = self._with_totals(rows).drop("parts", "part_variance").with_columns(seed_variance=_SEED_VARIANCE)
        return rows.join(errors, "config", "left", maintain_order="left")


def _seed_noise(seed_variance: str, seed_part_variance: str, seeds: str) -> Noise:
    """Return the seeds' noise in a mean score, without the share that the variance over parts already counts.

    What is left is a difference of two estimates, so it has only its own share of the degrees of freedom.
    """
    excess = (pl.col(seed_variance) - pl.col(seed_part_variance)).clip(0)
    share = pl.when(excess > 0).then(excess / pl.col(seed_variance)).otherwise(1)
    return Noise(excess, share * (pl.col(seeds).cast(pl.Float64) - 1))


_SEED_VARIANCE = pl.col("test_sd") ** 2 / pl.col("complete")
_OWN_SEEDS = _seed_noise("seed_variance", "seed_part_variance", "complete")


def _test_data_noise(if_unknown: pl.Expr) -> Noise:
    """Return the noise from the choice of test data. A folder from an earlier release may have no parts to show it."""
    return Noise(pl.col("part_variance").fill_null(if_unknown), pl.col("parts").fill_null(_ASSUMED_POSITIONS) - 1)


def _typical_variance() -> pl.Expr:
    """Return a rough sampling variance of a constant answer's score: that of an accuracy, or of a Gaussian's mse."""
    constant = pl.col("trivial_score")
    of_one_position = pl.when(pl.col("maximize") & constant.is_between(0, 1)).then(0.25).otherwise(2 * constant**2)
    return of_one_position / pl.col("test_positions").fill_null(_ASSUMED_POSITIONS)


def _shown_to_reach(excess: pl.Expr, half: pl.Expr) -> pl.Expr:
    """Return `yes` if the whole interval of `excess` is at least 0, `no` if it is all below, or else `undecided`."""
    return _first_true((excess - half >= 0, "yes"), (excess + half < 0, "no"), (excess.is_not_null(), "undecided"))


def _limited_by(seed_variance: pl.Expr, seed_part_variance: pl.Expr) -> pl.Expr:
    """Return `test data` if most of the variance would stay with any number of seeds, or else `seeds`."""
    lasting = pl.col("part_variance") - seed_part_variance
    return pl.when(lasting > seed_variance).then(pl.lit("test data")).otherwise(pl.lit("seeds"))


def _first_true(*cases: tuple[pl.Expr, str]) -> pl.Expr:
    """Return the text of the first case whose condition holds, or null."""
    return pl.coalesce(pl.when(condition).then(pl.lit(text)) for condition, text in cases)

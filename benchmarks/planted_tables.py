"""Made-up tables whose true lookahead is known, for planted.py.

Each table has two inputs that drive the target, `a` and `b`, and some that do not. The target `y` in row t is a signal
plus noise. The signal reads `a` at t + lookahead, `b` half as far ahead, and `a` at t - 2. It reads no later row.

The furthest input matters by much more than the default margin of 1%. Even with correlated inputs, the part of it that
no earlier row predicts makes up a fifth or more of the signal's variance.
"""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.signal import lfilter

Series = NDArray[np.float64]

_SPARE_ROWS = 100  # at each end, so that every row of the table has its past and its future
_PAST = 2
_SHARED_VARIANCE = 0.3  # of correlated inputs, at one step


class Problem(NamedTuple):
    """The recipe for one table."""

    name: str
    rows: int
    form: str  # of the signal: linear, additive, product, nested or none
    lookahead: int  # the true one; 0 if there is no signal
    classes: int  # 0 for a target of numbers
    noise: float  # its share of the target's variance, before the target is cut into classes
    correlation: float  # of each input with its last value. If it is not 0, the inputs also correlate with each other
    distractors: int  # the inputs that the target ignores
    seed: int

    @property
    def has_signal(self) -> bool:
        """Whether the target depends on the inputs at all."""
        return self.form != "none"

    @property
    def is_strong(self) -> bool:
        """Whether the signal is at least four fifths of the target's variance."""
        return self.has_signal and self.noise <= 0.2


def read_problems(file: Path) -> list[Problem]:
    """The problems that a CSV file lists."""
    with file.open() as lines:
        rows = list(csv.DictReader(lines))
    return [Problem(*(kind(row[name]) for name, kind in Problem.__annotations__.items())) for row in rows]


def make_table(problem: Problem) -> pl.DataFrame:
    """The problem's table, which is the same at every call."""
    random = np.random.default_rng(problem.seed)
    length = problem.rows + 2 * _SPARE_ROWS
    shocks = random.standard_normal((2 + problem.distractors, length))
    if problem.correlation:
        shocks = np.sqrt(1 - _SHARED_VARIANCE) * shocks + np.sqrt(_SHARED_VARIANCE) * random.standard_normal(length)
    inputs = _autocorrelated(shocks, problem.correlation)

    if problem.has_signal:
        signal = _signal(problem, inputs[0], inputs[1])
        target = np.sqrt(1 - problem.noise) * signal / signal.std()
        target += np.sqrt(problem.noise) * random.standard_normal(length)
    else:  # a target that drifts as the inputs do can seem to follow them
        target = _autocorrelated(random.standard_normal(length), problem.correlation)

    names = ["a", "b", *(f"other{number}" for number in range(1, problem.distractors + 1))]
    columns = dict(zip(names, inputs.round(4), strict=True))
    columns["y"] = _as_classes(target, problem.classes) if problem.classes else target.round(4)
    return pl.DataFrame(columns).slice(_SPARE_ROWS, problem.rows)


def _autocorrelated(shocks: Series, correlation: float) -> Series:
    """First-order autoregressive series of variance 1."""
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], shocks)


def _signal(problem: Problem, a: Series, b: Series) -> Series:
    furthest = np.roll(a, -problem.lookahead)
    halfway = np.roll(b, -(problem.lookahead // 2))
    past = np.roll(a, _PAST)
    match problem.form:
        case "linear":
            return furthest - 0.6 * halfway + 0.4 * past
        case "additive":  # the furthest input is not correlated with the target
            return 1.6 * np.abs(furthest) + np.tanh(2 * halfway) + 0.4 * past
        case "product":  # the furthest input says nothing without the `b` just before it
            return furthest * np.roll(b, 1 - problem.lookahead) + 0.6 * halfway + 0.4 * past
        case "nested":  # inputs that are far apart meet inside a non-linear function
            return np.tanh(1.2 * furthest - 0.7 * halfway + 0.5 * past)
    raise ValueError(f"{problem.name} has the unknown form {problem.form!r}")


def _as_classes(target: Series, count: int) -> list[str]:
    """Classes of somewhat unequal sizes, from low values to high ones."""
    shares = (np.arange(1, count) / count) ** 0.8
    return [f"class{index}" for index in np.digitize(target, np.quantile(target, shares))]

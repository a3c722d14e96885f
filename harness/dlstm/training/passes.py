"""Passes over a split, a few steps at a time."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from dlstm.tasks.batches import Selection
from dlstm.training.lanes import Lane, Step
from dlstm.training.model import Model
from dlstm.training.problem import Problem
from dlstm.training.records import News
from dlstm.training.steps import Steps

Result = TypeVar("Result")
# Each `yield` ends a turn. The work goes on once the device has caught up, so that results can be read at once.
Turns: TypeAlias = Generator[News | None, None, Result]

_STEPS_A_TURN = 8


@dataclass
class Passes:
    """Each returns its mean loss and score."""

    model: Model
    problem: Problem
    steps: Steps
    lane: Lane
    abandoned: bool = False  # then a pass ends at its next turn, and its result means nothing

    def fit(self, selections: Sequence[Selection]) -> Turns[tuple[float, float]]:
        return self._run(self.steps.fit, selections, training=True)

    def validate(self) -> Turns[tuple[float, float]]:
        return self._run(self.steps.evaluate, self.problem.valid.by_length, training=False)

    def test(self) -> Turns[tuple[float, float]]:
        return self._run(self.steps.test, self.problem.test.by_length, training=False)

    def _run(self, step: Step, selections: Sequence[Selection], training: bool) -> Turns[tuple[float, float]]:
        self.model.train(training)
        for first in range(0, len(selections), _STEPS_A_TURN):
            if self.abandoned:
                break
            for selection in selections[first : first + _STEPS_A_TURN]:
                self.lane.run(step, selection)
            yield None
        return self.steps.take_means()

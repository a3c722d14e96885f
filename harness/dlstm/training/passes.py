"""Passes over a split, a few steps at a time."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from dlstm.spec.records import TrialUpdate
from dlstm.tasks.batches import BatchIndices
from dlstm.training.device_data import DeviceData
from dlstm.training.model import TrialModel
from dlstm.training.steps import Steps
from dlstm.training.streams import Step, TrialStream

Result = TypeVar("Result")
# Each `yield` ends a turn. The work goes on once the device has caught up, so that results can be read at once.
Turns: TypeAlias = Generator[TrialUpdate | None, None, Result]

_STEPS_A_TURN = 8


@dataclass
class Passes:
    """Each returns its mean loss and score."""

    model: TrialModel
    problem: DeviceData
    steps: Steps
    lane: TrialStream
    abandoned: bool = False  # then a pass ends at its next turn, and its result means nothing

    def fit(self, selections: Sequence[BatchIndices]) -> Turns[tuple[float, float]]:
        return self._run(self.steps.fit, selections, training=True)

    def validate(self) -> Turns[tuple[float, float]]:
        return self._run(self.steps.evaluate, self.problem.valid.by_length, training=False)

    def test(self) -> Turns[tuple[float, float]]:
        return self._run(self.steps.test, self.problem.test.by_length, training=False)

    def _run(self, step: Step, selections: Sequence[BatchIndices], training: bool) -> Turns[tuple[float, float]]:
        self.model.train(training)
        for first in range(0, len(selections), _STEPS_A_TURN):
            if self.abandoned:
                break
            for selection in selections[first : first + _STEPS_A_TURN]:
                self.lane.run(step, selection)
            yield None
        return self.steps.take_means()

"""The training, validation and test loops. They run in slices of a few steps, so that trials can share a worker."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from dlstm.spec.records import TrialUpdate
from dlstm.tasks.batches import BatchIndices
from dlstm.training.device_data import DeviceData
from dlstm.training.model import TrialModel
from dlstm.training.steps import Steps
from dlstm.training.streams import Step, TrialStream

_Result = TypeVar("_Result")
# Work that runs in slices, and then returns a result. Each `yield` ends a slice, with an update for the driver or
# with None. The next slice starts once the device has caught up, so it can read results without waiting.
Sliced: TypeAlias = Generator[TrialUpdate | None, None, _Result]

_STEPS_PER_SLICE = 8


@dataclass
class Loops:
    """One trial's loops over the three splits. Each returns what `Steps.take_means` gives: a loss and a score."""

    model: TrialModel
    device_data: DeviceData
    steps: Steps
    stream: TrialStream
    cancelled: bool = False  # once set, a loop ends at its next slice, and its result means nothing

    def fit(self, batches: Sequence[BatchIndices]) -> Sliced[tuple[float, float]]:
        """Take one training step on each batch."""
        return self._run(self.steps.fit, batches, training=True)

    def validate(self) -> Sliced[tuple[float, float]]:
        """Evaluate the model on the validation split."""
        return self._run(self.steps.evaluate, self.device_data.valid.by_length, training=False)

    def test(self) -> Sliced[tuple[float, float]]:
        """Evaluate the model on the test split. Its scores are then read from `steps`."""
        return self._run(self.steps.test, self.device_data.test.by_length, training=False)

    def _run(self, step: Step, batches: Sequence[BatchIndices], training: bool) -> Sliced[tuple[float, float]]:
        self.model.train(training)
        for first in range(0, len(batches), _STEPS_PER_SLICE):
            if self.cancelled:
                break
            for batch in batches[first : first + _STEPS_PER_SLICE]:
                self.stream.run(step, batch)
            yield None
        return self.steps.take_means()

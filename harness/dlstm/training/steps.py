"""The kinds of step on one batch: fitting, validating, testing, and a bare forward pass.

No step waits for the device. Each adds to sums there, which are read when a pass over a split has ended.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from dlstm.spec.records import ScoredPart
from dlstm.spec.train import TrainOptions
from dlstm.tasks.base import Task
from dlstm.tasks.batches import Batch, BatchIndices, needs_fixed_shapes
from dlstm.tasks.data import Data
from dlstm.tasks.parts import Partition
from dlstm.training.blocks import extra_block_norms
from dlstm.training.model import TrialModel
from dlstm.training.optimizer import ClippedAdam
from dlstm.training.tap_damping import damped_taps

_FEW_OUTPUTS = 8  # with more, it pays to leave the unscored positions out of the read-out


class Steps:
    """The steps of one trial's model, with its optimiser and the sums of the pass that is under way."""

    def __init__(self, model: TrialModel, task: Task, data: Data, options: TrainOptions) -> None:
        self._model, self._task, self._data, self._options = model, task, data, options
        self._objective, self._metric = data.objective, data.metric
        self.optimizer = ClippedAdam(model.parameters(), options.learning_rate, options.clip_norm)
        self._totals = torch.zeros(2, dtype=torch.float64, device=model.readout.weight.device)
        self._loss, self._positions = self._totals
        self._parts = Partition(data.test, self._totals.device)
        # The metric sets the shapes of these, so the first step of its kind makes them. That step is never a graph.
        self._metric_sums: list[Tensor] = []
        self._sums_by_part: list[Tensor] = []

    def fit(self, indices: BatchIndices) -> None:
        """Take one step of the optimiser."""
        outputs, targets, _ = self._outputs(self._task.for_training(indices.take(), self._data))
        loss = self._objective.loss(outputs, targets)
        positions = self._objective.scored(targets).sum()
        minimised = loss / positions.clamp(min=1)
        if self._options.block_penalty:
            minimised = minimised + self._options.block_penalty * extra_block_norms(self._model.network)
        with damped_taps(self._model.readout):
            self.optimizer.minimise(minimised)
        self._loss += loss.detach()
        self._positions += positions

    @torch.no_grad()
    def evaluate(self, indices: BatchIndices) -> None:
        """Add a validation batch to the sums of the loss and the metric."""
        outputs, targets, _ = self._outputs(indices.take())
        scored, *statistics = self._metric.counted_statistics(outputs, targets)
        self._loss += self._objective.loss(outputs, targets)
        self._positions += scored.sum()
        if not self._metric_sums:
            self._metric_sums = [self._totals.new_zeros(values.shape[:-1]) for values in statistics]
        for total, values in zip(self._metric_sums, statistics, strict=True):
            total += values.sum(dim=-1)

    @torch.no_grad()
    def test(self, indices: BatchIndices) -> None:
        """Add a test batch to the metric's sums. They are kept by part, so that the test set can be resampled later."""
        outputs, targets, kept = self._outputs(indices.take())
        part_of_position = self._parts.of_batch(indices.sequences, indices.longest).flatten()
        if kept is not None:
            part_of_position = part_of_position[kept]
        statistics = self._metric.counted_statistics(outputs, targets)
        if not self._sums_by_part:
            self._sums_by_part = [
                self._totals.new_zeros(*values.shape[:-1], self._parts.count) for values in statistics
            ]
        for total, values in zip(self._sums_by_part, statistics, strict=True):
            total.index_add_(-1, part_of_position, values.double())

    @torch.no_grad()
    def forward(self, indices: BatchIndices) -> None:
        """Compute an answer at every position, for timing."""
        inputs, _, lengths = indices.take()
        with self.precision():
            self._model(inputs, lengths)

    def take_means(self) -> tuple[float, float]:
        """The mean loss and the score since the last call. While the model is training, the score is NaN."""
        loss, positions = self._totals.tolist()
        sums = [total.cpu().numpy().copy() for total in self._metric_sums]
        for total in self._totals, *self._metric_sums:
            total.zero_()
        if not positions:
            return math.nan, math.nan
        score = math.nan if self._model.training else self._metric.score(positions, sums)
        return loss / positions, score

    def test_score(self) -> float:
        """The score of the batches that `test` has seen."""
        return self._test_results()[0]

    def test_parts(self) -> list[ScoredPart]:
        """The score of each part of the test set that has scored positions."""
        return self._test_results()[1]

    def precision(self) -> AbstractContextManager[Any]:
        """A context in which the model computes at the trial's precision."""
        if self._options.precision == "bf16" and self._totals.is_cuda:
            return torch.autocast("cuda", torch.bfloat16, cache_enabled=False)
        return nullcontext()

    def _test_results(self) -> tuple[float, list[ScoredPart]]:
        positions, *sums = (total.cpu().numpy() for total in self._sums_by_part)
        return self._metric.scored_parts(positions, sums)

    def _outputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor | None]:
        """The outputs and targets by position, and which of the batch's positions those are (None for all)."""
        targets = batch.targets.flatten(0, 1)
        kept = None
        if self._objective.size > _FEW_OUTPUTS and not needs_fixed_shapes(targets):
            kept = self._objective.scored(targets).nonzero()[:, 0]
            targets = targets[kept]
        with self.precision():
            return self._model(batch.inputs, batch.lengths, kept), targets, kept

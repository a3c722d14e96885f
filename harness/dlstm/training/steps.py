"""The kinds of step. None waits for the device: each adds to sums that are read when a pass has ended."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from dlstm.spec.records import ScoredPart
from dlstm.spec.train import TrainOptions
from dlstm.tasks.base import Task
from dlstm.tasks.batches import Batch, BatchIndices, needs_fixed_shapes
from dlstm.tasks.data import Data
from dlstm.training.blocks import extra_block_norms
from dlstm.training.model import TrialModel
from dlstm.training.optimizer import ClippedAdam

_TEST_PARTS = 100
_FEW_OUTPUTS = 8  # with more, it pays to leave the unscored positions out of the read-out


class Steps:
    def __init__(self, model: TrialModel, task: Task, data: Data, options: TrainOptions) -> None:
        self._model, self._task, self._data, self._objective, self._options = model, task, data, data.objective, options
        self.optimizer = ClippedAdam(model.parameters(), options.learning_rate, options.clip_norm)
        self._sums = torch.zeros(3, dtype=torch.float64, device=model.readout.weight.device)
        self._loss, self._score, self._count = self._sums
        self._parts = self._sums.new_zeros(2, min(len(data.test), _TEST_PARTS))

    def fit(self, selection: BatchIndices) -> None:
        outputs, targets, _ = self._outputs(self._task.for_training(selection.take(), self._data))
        loss, count = self._objective.loss(outputs, targets), self._objective.scored(targets).sum()
        aim = loss / count.clamp(min=1)
        if self._options.block_penalty:
            aim = aim + self._options.block_penalty * extra_block_norms(self._model.network)
        self.optimizer.minimise(aim)
        self._loss += loss.detach()
        self._count += count

    @torch.no_grad()
    def evaluate(self, selection: BatchIndices) -> None:
        outputs, targets, _ = self._outputs(selection.take())
        self._loss += self._objective.loss(outputs, targets)
        self._score += self._objective.scores(outputs, targets).sum()
        self._count += self._objective.scored(targets).sum()

    @torch.no_grad()
    def test(self, selection: BatchIndices) -> None:
        """Scores are summed by part, so that the test set can be resampled later."""
        outputs, targets, positions = self._outputs(selection.take())
        parts = selection.sequences * self._parts.shape[1] // len(self._data.test)
        parts = parts[:, None].expand(-1, selection.longest).flatten()
        values = torch.stack(
            [self._objective.scored(targets).double(), self._objective.scores(outputs, targets).double()]
        )
        self._parts.index_add_(1, parts if positions is None else parts[positions], values)

    @torch.no_grad()
    def forward(self, selection: BatchIndices) -> None:
        """An answer at every position, for timing."""
        inputs, _, lengths = selection.take()
        with self.precision():
            self._model(inputs, lengths)

    def test_parts(self) -> list[ScoredPart]:
        sums = enumerate(self._parts.T.tolist(), 1)
        return [ScoredPart(number, int(count), total / count) for number, (count, total) in sums if count]

    def take_means(self) -> tuple[float, float]:
        """The loss and the score since the last call, each over the positions that count."""
        loss, score = (self._sums[:2] / self._count).tolist()
        self._sums.zero_()
        return loss, score

    def precision(self) -> AbstractContextManager[Any]:
        if self._options.precision == "bf16" and self._sums.is_cuda:
            return torch.autocast("cuda", torch.bfloat16, cache_enabled=False)
        return nullcontext()

    def _outputs(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
        targets, positions = batch.targets.flatten(), None
        if self._objective.size > _FEW_OUTPUTS and not needs_fixed_shapes(targets):
            positions = self._objective.scored(targets).nonzero()[:, 0]
            targets = targets[positions]
        with self.precision():
            return self._model(batch.inputs, batch.lengths, positions), targets, positions

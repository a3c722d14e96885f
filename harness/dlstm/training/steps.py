"""The two kinds of step. Neither waits for the device: each adds to sums that are read when a pass has ended."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from dlstm.spec.train import TrainOptions
from dlstm.tasks.base import Task
from dlstm.tasks.batches import Batch, Selection, needs_fixed_shapes
from dlstm.tasks.data import Data
from dlstm.training.blocks import extra_block_norms
from dlstm.training.model import Model
from dlstm.training.optimizer import ClippedAdam

_FEW_OUTPUTS = 8  # with more, it pays to leave the unscored positions out of the read-out


class Steps:
    def __init__(self, model: Model, task: Task, data: Data, options: TrainOptions) -> None:
        self._model, self._task, self._data, self._objective, self._options = model, task, data, data.objective, options
        self.optimizer = ClippedAdam(model.parameters(), options.learning_rate, options.clip_norm)
        self._sums = torch.zeros(3, dtype=torch.float64, device=model.readout.weight.device)
        self._loss, self._score, self._count = self._sums

    def fit(self, selection: Selection) -> None:
        outputs, targets = self._outputs(self._task.for_training(selection.take(), self._data))
        loss, count = self._objective.loss(outputs, targets), self._objective.scored(targets).sum()
        aim = loss / count.clamp(min=1)
        if self._options.block_penalty:
            aim = aim + self._options.block_penalty * extra_block_norms(self._model.network)
        self.optimizer.minimise(aim)
        self._loss += loss.detach()
        self._count += count

    @torch.no_grad()
    def evaluate(self, selection: Selection) -> None:
        outputs, targets = self._outputs(selection.take())
        self._loss += self._objective.loss(outputs, targets)
        self._score += self._objective.score(outputs, targets)
        self._count += self._objective.scored(targets).sum()

    def take_means(self) -> tuple[float, float]:
        """The loss and the score since the last call, each over the positions that count."""
        loss, score = (self._sums[:2] / self._count).tolist()
        self._sums.zero_()
        return loss, score

    def precision(self) -> AbstractContextManager[Any]:
        if self._options.precision == "bf16" and self._sums.is_cuda:
            return torch.autocast("cuda", torch.bfloat16, cache_enabled=False)
        return nullcontext()

    def _outputs(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        targets, positions = batch.targets.flatten(), None
        if self._objective.size > _FEW_OUTPUTS and not needs_fixed_shapes(targets):
            positions = self._objective.scored(targets).nonzero()[:, 0]
            targets = targets[positions]
        with self.precision():
            return self._model(batch.inputs, batch.lengths, positions), targets

"""The two kinds of step. Neither waits for the device: each adds to sums that are read when a pass has ended."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from dlstm.spec.train import TrainOptions
from dlstm.tasks.batches import Selection
from dlstm.tasks.objectives import Objective
from dlstm.training.blocks import extra_block_norms
from dlstm.training.model import Model
from dlstm.training.optimizer import ClippedAdam


class Steps:
    def __init__(self, model: Model, objective: Objective, options: TrainOptions) -> None:
        self._model, self._objective, self._options = model, objective, options
        self.optimizer = ClippedAdam(model.parameters(), options.learning_rate, options.clip_norm)
        self._sums = torch.zeros(3, dtype=torch.float64, device=model.readout.weight.device)
        self._loss, self._score, self._count = self._sums

    def fit(self, selection: Selection) -> None:
        outputs, targets = self._outputs(selection)
        loss, count = self._objective.loss(outputs, targets), self._objective.scored(targets).sum()
        aim = loss / count.clamp(min=1)
        if self._options.block_penalty:
            aim = aim + self._options.block_penalty * extra_block_norms(self._model.network)
        self.optimizer.minimise(aim)
        self._loss += loss.detach()
        self._count += count

    @torch.no_grad()
    def evaluate(self, selection: Selection) -> None:
        outputs, targets = self._outputs(selection)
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

    def _outputs(self, selection: Selection) -> tuple[torch.Tensor, torch.Tensor]:
        inputs, targets, lengths = selection.take()
        with self.precision():
            return self._model(inputs, lengths), targets.flatten()

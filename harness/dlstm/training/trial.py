"""One architecture trained with one seed, an epoch at a time."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import safetensors.torch
import torch
from torch import Tensor

from dlstm.spec.ranking import badness
from dlstm.tasks.base import Task
from dlstm.tasks.data import Batches, Data
from dlstm.training.blocks import extra_block_norms, measure_blocks
from dlstm.training.model import Model, evaluate
from dlstm.training.optimizer import ClippedAdam
from dlstm.training.records import Epoch, Job, Outcome, Status


class Trial:
    """Its results depend on its task, configuration and seed, and on nothing else that the process has done."""

    def __init__(self, job: Job, task: Task, data: Data) -> None:
        self.job, self._options, self._objective = job, job.config.train, data.objective
        self._train, self._valid, self._test = (Batches(s, data.objective) for s in (data.train, data.valid, data.test))
        # The order of the batches has its own generator, so that it is the same for every architecture.
        self._order = torch.Generator().manual_seed(_ORDER_SEEDS + job.seed)
        self._random_state = torch.Generator().manual_seed(job.seed).get_state()
        with self._own_state():
            self.model = Model(task, data, job.config.architecture)
        self._optimizer = ClippedAdam(self.model.parameters(), self._options.learning_rate, self._options.clip_norm)
        self.epochs: list[Epoch] = []
        self._best: Epoch | None = None
        self._best_weights: dict[str, Tensor] = {}

    def run_epoch(self) -> Epoch | Outcome:
        """Train and validate once. The last epoch returns the outcome instead."""
        started = time.perf_counter()
        with self._own_state():
            train_loss = self._fit()
            valid_loss, valid_score = evaluate(self.model, self._valid, self._objective)
        epoch = Epoch(len(self.epochs) + 1, train_loss, valid_loss, valid_score, time.perf_counter() - started)
        self.epochs.append(epoch)
        if not all(map(math.isfinite, epoch)):
            return self.outcome("diverged", f"The loss was not finite in epoch {epoch.epoch}. Lower the learning rate.")
        maximize = self._objective.maximize
        if self._best is None or badness(valid_score, maximize) < badness(self._best.valid_score, maximize):
            self._best = epoch
            self._best_weights = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
        if epoch.epoch == self._options.epochs or epoch.epoch - self._best.epoch >= self._options.patience:
            return self.outcome("complete")
        return epoch

    def outcome(self, status: Status, error: str | None = None) -> Outcome:
        """End the trial. Whatever is measured is measured on the weights of the best validation epoch."""
        device = next(self.model.parameters()).device
        outcome = Outcome(status, error, self.epochs, backend=self.model.network.backend, device=str(device))
        if (best := self._best) is None or status in ("diverged", "failed"):
            return outcome
        outcome.best = best
        self.model.load_state_dict(self._best_weights)

        def loss_rise() -> float:
            return evaluate(self.model, self._valid, self._objective)[0] - best.valid_loss

        with self._own_state():
            outcome.blocks = measure_blocks(self.model.network, loss_rise if self.job.ranked else None)
            if status == "complete":
                outcome.test_score = evaluate(self.model, self._test, self._objective)[1]
        if self.job.ranked:
            outcome.weights = safetensors.torch.save(self._best_weights)
        return outcome

    def _fit(self) -> float:
        """One pass over the training set. Returns its mean loss, without the penalty."""
        self.model.train()
        self._optimizer.learning_rate = self._options.rate_in(len(self.epochs) + 1)
        losses, counts = [], []
        for batch in self._train.shuffled(self._options.batch_size, self._order):
            targets = batch.targets.flatten()
            loss = self._objective.loss(self.model(batch.inputs, batch.lengths), targets)
            count = self._objective.scored(targets).sum()
            aim = loss / count.clamp(min=1)
            if self._options.block_penalty:
                aim = aim + self._options.block_penalty * extra_block_norms(self.model.network)
            self._optimizer.minimise(aim)
            losses.append(loss.detach())
            counts.append(count)
        return float(torch.stack(losses).double().sum() / torch.stack(counts).sum())

    @contextmanager
    def _own_state(self) -> Iterator[None]:
        """Give the trial its own random numbers and thread count, whatever else shares the process."""
        torch.set_num_threads(self._options.threads)
        torch.set_rng_state(self._random_state)
        yield
        self._random_state = torch.get_rng_state()


_ORDER_SEEDS = 2**31

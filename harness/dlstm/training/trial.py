"""One architecture trained with one seed, a few steps at a time, so that a worker can interleave many."""

import math
import time
from dataclasses import replace

import torch
from llvmlite.binding import get_host_cpu_name
from torch import Tensor

from dlstm.spec.ranking import sort_key
from dlstm.spec.records import Epoch, Status, TrialResult, TrialSpec, TrialUpdate
from dlstm.training.blocks import block_sizes, pin_extra_blocks
from dlstm.training.checkpoint import State, load_state
from dlstm.training.device_data import DeviceData
from dlstm.training.measuring import measure
from dlstm.training.model import TrialModel
from dlstm.training.passes import Passes, Turns
from dlstm.training.patience import Patience
from dlstm.training.steps import Steps
from dlstm.training.streams import CudaTrialStream, TrialStream

_ORDER_SEEDS, _NOISE_SEEDS = 2**31, 2**30


class Trial:
    """Its results depend on its task, configuration and seed, and on nothing else that the process does."""

    model: TrialModel

    def __init__(self, job: TrialSpec, problem: DeviceData, checkpoint_seconds: float = math.inf) -> None:
        self.job, self._problem, self._options = job, problem, job.config.train
        self._lane = (CudaTrialStream if problem.device.type == "cuda" else TrialStream)(job.seed, self._options)
        device = problem.device_name
        self._outcome = TrialResult(
            "failed", device=device, processor=get_host_cpu_name() if device == "cpu" else device
        )
        self._best_weights: dict[str, Tensor] = {}
        self._patience = Patience(self._options, problem.data.objective.maximize)
        self._checkpoint_seconds, self._started_at = checkpoint_seconds, time.monotonic()
        self.awaits_verdict = False  # on whether to prune it after the epoch that it last reported
        self._ahead = False
        self._turns = self._life()

    def advance(self) -> TrialUpdate | None:
        """Take a turn, unless the device is still busy with the last. It never waits."""
        if not self._lane.is_idle():
            return None
        with self._lane.turn():
            return next(self._turns)

    def judge(self, *, prune: bool) -> None:
        """If pruned, it ends as it was after the epoch that it last reported."""
        self.awaits_verdict = False
        if prune:
            self._passes.abandoned = True

    def is_blocked(self) -> bool:
        return self._ahead and self.awaits_verdict

    def ended(self, status: Status, error: str | None = None) -> TrialResult:
        outcome = replace(self._outcome, status=status, error=error, seconds=time.monotonic() - self._started_at)
        if status in ("diverged", "failed"):
            return replace(outcome, best=None, test_score=None, blocks=[], units=[], test_parts=[], cost=None)
        return outcome

    def close(self) -> None:
        self._turns.close()
        self._lane.close()

    def _life(self) -> Turns[None]:
        problem, options, outcome = self._problem, self._options, self._outcome
        self.model = TrialModel(problem.task, problem.data, self.job.config.architecture).to(problem.device)
        self._gradient_mask = pin_extra_blocks(self.model.network) if options.relax_after else None
        self._note_growth(0)
        steps = Steps(self.model, problem.task, problem.data, options)
        self._optimizer, self._passes = steps.optimizer, Passes(self.model, problem, steps, self._lane)
        with steps.precision():
            outcome.backend = self.model.network.backend
        # Batches and masks are drawn apart from the initial weights, so that they are the same for every architecture.
        torch.default_generator.manual_seed(_NOISE_SEEDS + self.job.seed)
        self._order = torch.Generator().manual_seed(_ORDER_SEEDS + self.job.seed)
        if self.job.checkpoint:
            self._restore(load_state(self.job.checkpoint))

        saved_at = time.monotonic()
        for number in range(len(outcome.epochs) + 1, options.epochs + 1):
            epoch = yield from self._epoch(number)
            while self.awaits_verdict:  # it has worked ahead, and this epoch counts only if it is not pruned
                self._ahead = True
                yield None
            self._ahead = False
            if self._passes.abandoned:
                break
            outcome.epochs.append(epoch)
            if not all(map(math.isfinite, epoch)):
                yield self.ended("diverged", f"The loss was not finite in epoch {number}. Lower the learning rate.")
                return
            self._keep_if_best(epoch)
            self._patience.observe(epoch)
            if number == options.epochs or self._patience.is_exhausted():
                break
            self.awaits_verdict = self.job.origin == "search"
            yield epoch
            if time.monotonic() >= saved_at + self._checkpoint_seconds:
                yield self._state().save()
                saved_at = time.monotonic()
        yield from measure(self.job, self._passes, self._best_weights, outcome)
        yield self.ended("pruned" if self._passes.abandoned else "complete")

    def _generators(self) -> dict[str, torch.Generator]:
        return self._lane.generators() | {"order": self._order}

    def _state(self) -> State:
        tensors = {
            "model": self.model.state_dict(),
            "best": self._best_weights,
            "optimizer": self._optimizer.state(),
            "random": {name: generator.get_state() for name, generator in self._generators().items()},
        }
        return State(self._outcome.epochs, self._outcome.growth, tensors)

    def _restore(self, state: State) -> None:
        self._outcome.epochs, self._outcome.growth = state.epochs, state.growth
        self._outcome.best = min(state.epochs, key=self._sort_key)
        self._best_weights = state.tensors["best"]
        for epoch in state.epochs:
            self._patience.observe(epoch)
        self.model.load_state_dict(state.tensors["model"])
        for name, tensor in self._optimizer.state().items():
            tensor.copy_(state.tensors["optimizer"][name])
        for name, generator in self._generators().items():
            if name in state.tensors["random"]:  # it may have started on a CPU
                generator.set_state(state.tensors["random"][name])

    def _epoch(self, number: int) -> Turns[Epoch]:
        started = time.perf_counter()
        self._optimizer.learning_rate.fill_(self._options.rate_in(number))
        if self._gradient_mask is not None and number > self._options.relax_after:
            self._gradient_mask.fill_(1)
        train_loss, _ = yield from self._passes.fit(self._problem.train.shuffled(self._options.batch_size, self._order))
        valid_loss, valid_score = yield from self._passes.validate()
        self._note_growth(number)
        return Epoch(number, train_loss, valid_loss, valid_score, time.perf_counter() - started)

    def _sort_key(self, epoch: Epoch) -> float:
        return sort_key(epoch.valid_score, self._problem.data.objective.maximize)

    def _keep_if_best(self, epoch: Epoch) -> None:
        best = self._outcome.best
        if best is None or self._sort_key(epoch) < self._sort_key(best):
            self._outcome.best = epoch
            self._best_weights = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}

    def _note_growth(self, epoch: int) -> None:
        if self.job.ranked:
            self._outcome.growth += block_sizes(self.model.network, epoch)

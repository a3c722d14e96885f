"""One trial, from its first epoch to its result."""

import math
import time
from dataclasses import replace

import torch
from llvmlite.binding import get_host_cpu_name
from torch import Tensor

from dlstm.spec.ranking import sort_key
from dlstm.spec.records import Checkpoint, Decision, Epoch, Status, TrialResult, TrialSpec, TrialUpdate
from dlstm.training.blocks import block_sizes, pin_extra_blocks
from dlstm.training.checkpoint import TrainingState, load_state
from dlstm.training.device_data import DeviceData
from dlstm.training.loops import Loops, Sliced
from dlstm.training.measurements import measure
from dlstm.training.model import TrialModel
from dlstm.training.schedule import schedule_for
from dlstm.training.steps import Steps
from dlstm.training.streams import stream_for

# Added to a trial's seed, so that the order of its batches and its noise do not repeat its initial weights' draws.
_ORDER_SEED_OFFSET = 2**31
_NOISE_SEED_OFFSET = 2**30


class Trial:
    """One configuration trained with one seed, in slices of a few steps, so that a worker can interleave many.

    Call `advance` until it returns a `TrialResult`, and then `close`. If `spec.needs_decisions`, answer each `Epoch`
    with `decide`. The trial trains its next epoch meanwhile, and throws that one away if it is pruned.

    Its results depend on its task, configuration and seed, and on nothing else that the process does.
    """

    model: TrialModel  # built in the first slice

    def __init__(self, spec: TrialSpec, device_data: DeviceData, checkpoint_seconds: float = math.inf) -> None:
        self.spec = spec
        self.awaits_decision = False  # about the epoch that it last reported
        self._device_data = device_data
        self._options = spec.config.train
        self._maximize = device_data.data.metric.maximize
        self._checkpoint_seconds = checkpoint_seconds
        self._stream = stream_for(device_data.device, spec.seed, self._options)
        self._schedule = schedule_for(self._options, self._maximize)
        self._best_weights: dict[str, Tensor] = {}
        self._is_an_epoch_ahead = False
        self._is_pruned = False
        self._started_at = time.monotonic()

        device = device_data.device_name
        processor = get_host_cpu_name() if device == "cpu" else device
        # Filled in as the trial goes. Its status is a placeholder, which `result` always replaces.
        self._result = TrialResult("failed", device=device, processor=processor)
        self._slices = self._run()

    def advance(self) -> TrialUpdate | None:
        """Run one slice, and return any update for the driver. Returns at once if the device is still busy."""
        if not self._stream.is_idle():
            return None
        with self._stream.activated():
            return next(self._slices)

    def decide(self, decision: Decision) -> None:
        """Obey the driver's decision about the epoch that the trial last reported."""
        self.awaits_decision = False
        if decision is Decision.PRUNE:
            self._is_pruned = True
            self._loops.cancelled = True  # ends the epoch that it is training ahead

    def is_blocked(self) -> bool:
        """Whether it can do nothing more until `decide` is called."""
        return self._is_an_epoch_ahead and self.awaits_decision

    def result(self, status: Status, error: str | None = None) -> TrialResult:
        """The trial's result if it ends now with this status."""
        result = replace(self._result, status=status, error=error, seconds=time.monotonic() - self._started_at)
        if status in ("diverged", "failed"):
            return replace(result, best=None, test_score=None, blocks=[], units=[], test_parts=[], cost=None)
        return result

    def close(self) -> None:
        """Release what the trial holds on its device."""
        self._slices.close()
        self._stream.close()

    def _run(self) -> Sliced[None]:
        """The whole trial. Its last update is the result."""
        self._set_up()
        if self.spec.checkpoint is not None:
            self._restore(self.spec.checkpoint)

        saved_at = time.monotonic()
        for number in range(len(self._result.epochs) + 1, self._options.epochs + 1):
            epoch = yield from self._train_epoch(number)
            yield from self._wait_for_decision()
            if self._is_pruned:
                break
            self._result.epochs.append(epoch)
            if not all(math.isfinite(figure) for figure in epoch):
                remedy = "Sweep into a new folder with a lower train.learning_rate."
                yield self.result("diverged", f"The loss was not finite in epoch {number}. {remedy}")
                return
            self._keep_if_best(epoch)
            self._schedule.observe(epoch)
            if self._schedule.is_finished():
                break

            self.awaits_decision = self.spec.needs_decisions
            yield epoch
            if time.monotonic() >= saved_at + self._checkpoint_seconds:
                yield self._checkpoint()
                saved_at = time.monotonic()

        yield from measure(self.spec, self._loops, self._best_weights, self._result)
        yield self.result("pruned" if self._is_pruned else "complete")

    def _set_up(self) -> None:
        """Build the model and its loops. This draws random numbers, so it runs within the trial's first slice."""
        task, data = self._device_data.task, self._device_data.data
        self.model = TrialModel(task, data, self.spec.config.architecture).to(self._device_data.device)
        self._gradient_mask = pin_extra_blocks(self.model.network) if self._options.relax_after else None
        self._record_growth(0)
        steps = Steps(self.model, task, data, self._options)
        self._optimizer = steps.optimizer
        self._loops = Loops(self.model, self._device_data, steps, self._stream)
        with steps.precision():
            self._result.backend = self.model.network.backend
        # Batches and masks are drawn apart from the initial weights, so that they are the same for every architecture.
        torch.default_generator.manual_seed(_NOISE_SEED_OFFSET + self.spec.seed)
        self._batch_order = torch.Generator().manual_seed(_ORDER_SEED_OFFSET + self.spec.seed)

    def _train_epoch(self, number: int) -> Sliced[Epoch]:
        started = time.perf_counter()
        self._optimizer.learning_rate.fill_(self._schedule.learning_rate())
        if self._gradient_mask is not None and not self._schedule.pins_extra_blocks():
            self._gradient_mask.fill_(1)
        batches = self._device_data.train.shuffled(self._options.batch_size, self._batch_order)
        train_loss, _ = yield from self._loops.fit(batches)
        valid_loss, valid_score = yield from self._loops.validate()
        self._record_growth(number)
        return Epoch(number, train_loss, valid_loss, valid_score, time.perf_counter() - started)

    def _wait_for_decision(self) -> Sliced[None]:
        """An epoch that was trained ahead counts only once the driver has decided about the one before it."""
        self._is_an_epoch_ahead = True
        while self.awaits_decision:
            yield None
        self._is_an_epoch_ahead = False

    def _sort_key(self, epoch: Epoch) -> float:
        return sort_key(epoch.valid_score, self._maximize)

    def _keep_if_best(self, epoch: Epoch) -> None:
        best = self._result.best
        if best is None or self._sort_key(epoch) < self._sort_key(best):
            self._result.best = epoch
            self._best_weights = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}

    def _record_growth(self, epoch: int) -> None:
        if self.spec.ranked:
            self._result.growth += block_sizes(self.model.network, epoch)

    def _generators(self) -> dict[str, torch.Generator]:
        return self._stream.generators() | {"order": self._batch_order}

    def _checkpoint(self) -> Checkpoint:
        tensors = {
            "model": self.model.state_dict(),
            "best": self._best_weights,
            "optimizer": self._optimizer.state(),
            "random": {name: generator.get_state() for name, generator in self._generators().items()},
        }
        return TrainingState(self._result.epochs, self._result.growth, tensors).to_checkpoint()

    def _restore(self, checkpoint: Checkpoint) -> None:
        state = load_state(checkpoint)
        self._result.epochs = state.epochs
        self._result.growth = state.growth
        self._result.best = min(state.epochs, key=self._sort_key)
        self._best_weights = state.tensors["best"]
        for epoch in state.epochs:
            self._schedule.observe(epoch)
        self.model.load_state_dict(state.tensors["model"])
        for name, tensor in self._optimizer.state().items():
            tensor.copy_(state.tensors["optimizer"][name])
        for name, generator in self._generators().items():
            if name in state.tensors["random"]:  # a trial that started on a CPU has no GPU generator
                generator.set_state(state.tensors["random"][name])

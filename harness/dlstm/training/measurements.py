"""What is measured once a trial has ended: its test score, blocks, taps and cost, on its best epoch's weights."""

import json
from collections.abc import Callable
from functools import partial

import safetensors.torch
import torch
from torch import Tensor

from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.files import DESCRIPTION
from dlstm.spec.records import MeasuredCost, TrialResult, TrialSpec
from dlstm.tasks.batches import BatchIndices
from dlstm.training.blocks import describe_block, mean_openings, nonempty_blocks
from dlstm.training.description import describe_model
from dlstm.training.lags import unit_lags
from dlstm.training.loops import Loops, Sliced
from dlstm.training.model import TrialModel
from dlstm.training.tap_use import probe_taps

_LEAST_RUNS = 4  # on a GPU, the third is the first that only replays a graph
_SLOW_SECONDS = 0.25  # on a CPU, a step this long is timed well by one run
# Timing goes on for this long, or for this share of the trial's training time if that is shorter.
_TIMING_SECONDS = 0.025
_TIMING_SHARE = 0.05
_COPIES_IN_TRAINING = 4  # of each weight: itself, its gradient, and Adam's two moments


def measure(spec: TrialSpec, loops: Loops, best_weights: dict[str, Tensor], result: TrialResult) -> Sliced[None]:
    """Fill in the measurements of `result`. A pruned trial is not tested, and only a ranked one is probed and timed."""
    model, device_data = loops.model, loops.device_data
    architecture, train = spec.config
    model.load_state_dict(best_weights)
    if not loops.cancelled:
        yield from loops.test()
        result.test_score = loops.steps.test_score()
        if spec.ranked:
            result.test_parts = loops.steps.test_parts()
    if not spec.ranked:
        result.blocks = [describe_block(span, block, None, None) for span, block in nonempty_blocks(model.network)]
        return

    yield from _probe_blocks(loops, result, with_lags=architecture.family in ("unconstrained", "tapped"))
    batch = device_data.train.shuffled(train.batch_size, torch.Generator().manual_seed(0))[0]
    result.cost = _measure_cost(loops, batch, train_seconds=sum(epoch.seconds for epoch in result.epochs))
    model.load_state_dict(best_weights)  # timing took real training steps
    result.taps = probe_taps(model, architecture, device_data.data.objective, device_data.valid.by_length[0])
    description = describe_model(device_data.task, device_data.data, architecture)
    result.weights = safetensors.torch.save(best_weights, {DESCRIPTION: json.dumps(description, default=str)})


def _probe_blocks(loops: Loops, result: TrialResult, with_lags: bool) -> Sliced[None]:
    """Find what each block, and with `with_lags` each unit, does on the validation data."""
    network = loops.model.network
    if not isinstance(network, DelayedLSTM):
        return
    assert result.best is not None
    openings = {}
    if with_lags or network.gate_weight is not None:
        inputs, _, lengths = loops.device_data.valid.by_length[0].take()
        with torch.no_grad():
            x = loops.model.encoder(inputs, lengths)
        if with_lags:
            result.units = unit_lags(network, x, lengths)
        openings = mean_openings(network, x, lengths)
    for span, block in nonempty_blocks(network):
        trained = block.clone()
        block.zero_()
        loss_without_block, _ = yield from loops.validate()
        block.copy_(trained)
        ablation = loss_without_block - result.best.valid_loss
        result.blocks.append(describe_block(span, block, ablation, openings.get(span.rows.start)))


def _measure_cost(loops: Loops, batch: BatchIndices, train_seconds: float) -> MeasuredCost:
    """The model's times and memory on one batch. This is one slice, so no other trial of the worker runs meanwhile."""
    model, steps, stream = loops.model, loops.steps, loops.stream
    _, targets, lengths = batch.take()
    positions = targets.numel() if lengths is None else int(lengths.sum())
    calls: dict[str, Callable[[], object]] = {
        "forward": partial(stream.run, steps.forward, batch),
        "fit": partial(stream.run, steps.fit, batch),
    }
    network = model.network
    if isinstance(network, DelayedLSTM):
        calls["stream"] = partial(network.stream().step, network.weight.new_zeros(1, network.input_size))
    model.train()
    peak_bytes = _peak_bytes(model, partial(steps.fit, batch))

    seconds: dict[str, list[float]] = {name: [] for name in calls}
    timing_seconds = min(_TIMING_SECONDS, _TIMING_SHARE * train_seconds)

    def is_slow(name: str) -> bool:
        return targets.is_cpu and min(seconds[name], default=0) > _SLOW_SECONDS

    def is_timed_enough() -> bool:
        has_enough_runs = len(seconds["fit"]) >= _LEAST_RUNS or is_slow("fit")
        return has_enough_runs and sum(sum(runs) for runs in seconds.values()) >= timing_seconds

    while not is_timed_enough():
        for name, call in calls.items():
            model.train(name == "fit")
            seconds[name].append(stream.seconds_of(call))
            if not is_slow(name):  # a second run finds the caches warm
                seconds[name].append(stream.seconds_of(call))
    model.eval()
    # Other work on the machine only ever adds time, so the least of the runs is taken.
    microseconds = {name: 1e6 * min(runs) for name, runs in seconds.items()}
    return MeasuredCost(
        forward_us=microseconds["forward"] / positions,
        training_us=microseconds["fit"] / positions,
        stream_us=microseconds.get("stream"),
        peak_bytes=peak_bytes,
    )


def _peak_bytes(model: TrialModel, training_step: Callable[[], None]) -> int:
    """The memory in use where the backward pass starts. Counting tensors leaves out what other trials hold."""
    bytes_by_address: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        bytes_by_address[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        training_step()
    for weights in model.parameters():
        copies = _COPIES_IN_TRAINING if weights.requires_grad else 1
        bytes_by_address[weights.untyped_storage().data_ptr()] = copies * weights.nbytes
    return sum(bytes_by_address.values())

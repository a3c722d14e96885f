"""What a trained model costs to run. It is all measured in one turn, so no neighbour on the worker runs meanwhile."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.records import MeasuredCost
from dlstm.tasks.batches import BatchIndices
from dlstm.training.model import TrialModel
from dlstm.training.passes import Passes

_LEAST_RUNS = 4  # on a GPU, the third is the first that only replays a graph
_SLOW_SECONDS = 0.25  # on a CPU, a step this long is timed well by one run
_ENOUGH_SECONDS = 0.025
_SHARE_OF_A_TRIAL = 0.05
_COPIES_IN_TRAINING = 4  # of each weight: itself, its gradient, and Adam's two


def measure_cost(passes: Passes, selection: BatchIndices, train_seconds: float) -> MeasuredCost:
    """On one training batch. It takes real training steps, so the model's weights change."""
    model, steps, lane = passes.model, passes.steps, passes.lane
    _, targets, lengths = selection.take()
    positions = targets.numel() if lengths is None else int(lengths.sum())
    work: dict[str, Callable[[], object]] = {
        "forward": partial(lane.run, steps.forward, selection),
        "fit": partial(lane.run, steps.fit, selection),
    }
    if isinstance(network := model.network, DelayedLSTM):
        work["stream"] = partial(network.stream().step, network.weight.new_zeros(1, network.input_size))
    peak_bytes = _peak_bytes(model.train(), partial(steps.fit, selection))
    # Other work on the machine only ever adds time, so the least of several runs is taken.
    times: dict[str, list[float]] = {name: [] for name in work}
    enough = min(_ENOUGH_SECONDS, _SHARE_OF_A_TRIAL * train_seconds)

    def is_slow(name: str) -> bool:
        return targets.is_cpu and min(times[name], default=0) > _SLOW_SECONDS

    while (len(times["fit"]) < _LEAST_RUNS and not is_slow("fit")) or sum(map(sum, times.values())) < enough:
        for name, each in work.items():
            model.train(name == "fit")
            times[name].append(lane.seconds_of(each))
            if not is_slow(name):  # a second run finds the caches warm
                times[name].append(lane.seconds_of(each))
    least = {name: 1e6 * min(seconds) for name, seconds in times.items()}
    model.eval()
    return MeasuredCost(least["forward"] / positions, least["fit"] / positions, least.get("stream"), peak_bytes)


def _peak_bytes(model: TrialModel, step: Callable[[], None]) -> int:
    """Memory peaks where the backward pass starts. Counting tensors leaves out what neighbours hold."""
    held: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        held[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        step()
    for weights in model.parameters():
        held[weights.untyped_storage().data_ptr()] = weights.nbytes * (
            _COPIES_IN_TRAINING if weights.requires_grad else 1
        )
    return sum(held.values())

"""What a trained model costs to run. It is all measured in one turn, so no neighbour on the worker runs meanwhile."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from dlstm.models.delayed import DelayedLSTM
from dlstm.tasks.batches import Selection
from dlstm.training.lanes import Lane
from dlstm.training.model import Model
from dlstm.training.records import Cost
from dlstm.training.steps import Steps

_REPEATS = 3  # on a GPU, the third is the first that only replays a graph
_COPIES_IN_TRAINING = 4  # of each weight: itself, its gradient, and Adam's two


def measure_cost(model: Model, steps: Steps, lane: Lane, selection: Selection) -> Cost:
    """On one training batch. It takes real training steps, so the model's weights change."""

    def microseconds(work: Callable[[], object]) -> float:
        return 1e6 * min(lane.seconds_of(work) for _ in range(_REPEATS))

    _, targets, lengths = selection.take()
    positions = targets.numel() if lengths is None else int(lengths.sum())
    model.eval()
    forward = microseconds(partial(lane.run, steps.forward, selection)) / positions
    streamed = None
    if isinstance(network := model.network, DelayedLSTM):
        stream, x = network.stream(), network.weight.new_zeros(1, network.input_size)
        streamed = microseconds(partial(stream.step, x))
    model.train()
    training = microseconds(partial(lane.run, steps.fit, selection)) / positions
    return Cost(forward, training, streamed, _peak_bytes(model, partial(steps.fit, selection)))


def _peak_bytes(model: Model, step: Callable[[], None]) -> int:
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

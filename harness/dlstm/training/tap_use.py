"""How much a trained model uses each tap of its delay lines.

A tap's *ablation* is how far the loss on one validation batch rises when the tap is held at its mean. Setting it to
zero would also count the constant that it adds, which a bias could add as well.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import torch
from torch import Tensor

from dlstm.models.delayed import DelayedLSTM
from dlstm.models.readout import tap_offsets
from dlstm.spec.architecture import Architecture
from dlstm.spec.records import Tap
from dlstm.spec.wiring import INPUT
from dlstm.tasks.batches import Batch, BatchIndices
from dlstm.tasks.objectives import Objective
from dlstm.training.model import TrialModel

_MOST_ABLATED_INPUT_TAPS = 65  # each costs a forward pass


@torch.no_grad()
def probe_taps(model: TrialModel, architecture: Architecture, objective: Objective, indices: BatchIndices) -> list[Tap]:
    """The rows of the `taps` table: one for each tap of each line that has more than one."""
    if max(architecture.taps) == 1:
        return []
    probe = _TapProbe(model, objective, indices.take())
    lookahead = architecture.lookahead or 0
    rows = []
    if architecture.input_taps > 1:
        is_cheap = architecture.input_taps <= _MOST_ABLATED_INPUT_TAPS
        ablations = list(probe.input_ablations()) if is_cheap else [None] * architecture.input_taps
        rows += _rows("input", lookahead, torch.cat([weights for weights, _ in probe.input_weights()], 2), ablations)
    if architecture.output_taps > 1:
        rows += _rows(
            "output", lookahead, model.readout.weight_by_tap().transpose(0, 1), list(probe.output_ablations())
        )
    return rows


def _rows(
    line: Literal["input", "output"], lookahead: int, weights: Tensor, ablations: Sequence[float | None]
) -> list[Tap]:
    """A line's rows, from the weights (taps, ..., ...) that read it."""
    sizes = weights.double().square().mean(dim=(1, 2)).sqrt().tolist()
    figures = zip(tap_offsets(len(sizes), lookahead), sizes, ablations, strict=True)
    return [Tap(line, number, *each) for number, each in enumerate(figures, 1)]


class _TapProbe:
    """A model on the scored positions of one batch."""

    def __init__(self, model: TrialModel, objective: Objective, batch: Batch) -> None:
        self._model, self._objective, self._lengths = model, objective, batch.lengths
        targets = batch.targets.flatten(0, 1)
        self._positions = objective.scored(targets).nonzero()[:, 0]
        self._targets = targets[self._positions]
        self._x = model.encoder(batch.inputs, batch.lengths)
        self._history = model.history(self._x, self._lengths)
        self._outputs = model.readout.of_history(self._history, self._positions)
        self._loss = objective.loss(self._outputs, self._targets)

    def input_weights(self) -> Iterator[tuple[Tensor, Tensor]]:
        """For each layer that reads x: views of its input weights (taps, features, 4 * width) and of its bias."""
        network = self._model.network
        recurrences = [each for each in network.modules() if isinstance(each, DelayedLSTM)]
        for recurrence in recurrences[:2]:  # a d-LSTM is one, and a Bi-LSTM's first layer is two
            for span in recurrence.wiring.spans:
                if span.source == INPUT:
                    weights = recurrence.weight[span.rows].unflatten(0, (-1, network.input_size))
                    yield weights, recurrence.bias[span.target]

    def input_ablations(self) -> Iterator[float]:
        """Each input tap's ablation. The tap's mean moves into the biases, and its weights become zero."""
        model = self._model
        trained = {name: tensor.clone() for name, tensor in model.network.state_dict().items()}
        steps = torch.arange(self._x.shape[1], device=self._x.device).expand(self._x.shape[:2])
        mean = self._x[steps < (self._x.shape[1] if self._lengths is None else self._lengths[:, None])].mean(dim=0)
        layers = list(self.input_weights())
        for tap in range(len(layers[0][0])):
            for weights, bias in layers:
                bias.add_(mean @ weights[tap])
                weights[tap].zero_()
            outputs = model.readout.of_history(model.history(self._x, self._lengths), self._positions)
            model.network.load_state_dict(trained)
            yield self._rise(outputs)

    def output_ablations(self) -> Iterator[float]:
        """Each output tap's ablation. The read-out is linear, so the tap's share is taken out of the outputs."""
        time = self._x.shape[1]
        sequences, steps = self._positions // time, self._positions % time
        for tap, weights in enumerate(self._model.readout.weight_by_tap().unbind(1)):
            share = weights @ self._history[sequences, steps + tap].T
            yield self._rise(self._outputs - share + share.mean(dim=1, keepdim=True))

    def _rise(self, outputs: Tensor) -> float:
        """How far the mean loss with these outputs is above the model's own. NaN if no position is scored."""
        return float((self._objective.loss(outputs, self._targets) - self._loss) / len(self._positions))

"""What a careful user would write in stock PyTorch, with the weights of one of our networks.

Each peer takes and returns (time, batch, features), which is the faster layout for nn.LSTM.
"""

import torch
from torch import Tensor, nn, sigmoid, tanh
from torch.nn.functional import pad
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from dlstm.models.bidirectional import BidirectionalLSTM
from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.wiring import INPUT


def _dense(net: DelayedLSTM) -> tuple[Tensor, Tensor]:
    """The input and recurrent weights with zeros in the empty blocks, each (sources, layers, 4 * width)."""
    wiring = net.wiring
    full = net.weight.new_zeros(wiring.input_size + wiring.layers * wiring.width, wiring.layers, 4 * wiring.width)
    for span in wiring.spans:
        start = 0 if span.source == INPUT else wiring.input_size + span.source * wiring.width
        full[start : start + span.size, span.target] = net.weight[span.rows].detach()
    return full[: wiring.input_size], full[wiring.input_size :]


class MaskedLSTM(nn.Module):
    """One nn.LSTM over all the units. It is spared the hold."""

    def __init__(self, net: DelayedLSTM) -> None:
        super().__init__()
        wiring = self.wiring = net.wiring
        self.lstm = nn.LSTM(wiring.input_size, wiring.layers * wiring.width).to(net.weight.device)
        theirs = self.lstm.weight_ih_l0, self.lstm.weight_hh_l0, self.lstm.bias_ih_l0[:, None]
        with torch.no_grad():
            self.lstm.bias_hh_l0.zero_()
            for target, ours in zip(theirs, (*_dense(net), net.bias[None]), strict=True):
                target.copy_(ours.unflatten(2, (4, -1)).transpose(1, 2).flatten(1).T)

    def mask_gradients(self) -> None:
        """Keep the empty blocks empty in training."""
        for weight in self.lstm.weight_ih_l0, self.lstm.weight_hh_l0:
            mask = weight != 0
            if not mask.all():
                weight.register_hook(lambda gradient, mask=mask: gradient * mask)

    def forward(self, x: Tensor, lengths: None = None) -> Tensor:
        delay, features = self.wiring.delay, self.wiring.output_size
        if self.wiring.layers == 1 and not delay:
            return self.lstm(x)[0]
        return self.lstm(pad(x, (0, 0, 0, 0, 0, delay)))[0][delay:, :, -features:]


class PackedBiLSTM(nn.Module):
    """A bidirectional nn.LSTM on packed sequences."""

    def __init__(self, net: BidirectionalLSTM) -> None:
        super().__init__()
        layers = len(net.directions) // 2
        self.lstm = nn.LSTM(net.input_size, net.output_size // 2, layers, bidirectional=True)
        with torch.no_grad():
            for theirs, direction in zip(self.lstm.all_weights, net.directions, strict=True):
                for target, ours in zip(theirs, MaskedLSTM(direction).lstm.all_weights[0], strict=True):
                    target.copy_(ours)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(x, lengths, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], total_length=len(x))[0]


class GatedLoop(nn.Module):
    """Gated feedback as an eager loop: inputs projected once, and one batched product a step for all layers."""

    def __init__(self, net: DelayedLSTM) -> None:
        super().__init__()
        wiring = self.wiring = net.wiring
        layers, inputs = wiring.layers, wiring.input_size
        from_x, from_h = _dense(net)
        gates = net.weight.new_zeros(inputs + layers * wiring.width + 1, layers, layers)
        gated = torch.zeros(layers, layers)
        for span in wiring.spans:
            if span.gate:
                values = net.gate_weight[span.gate].detach()
                end = inputs + (span.target + 1) * wiring.width
                gates[end - len(values) + 1 : end, span.target, span.source] = values[:-1]
                gates[-1, span.target, span.source], gated[span.target, span.source] = values[-1], 1
        self.register_buffer("gated", gated.flatten().bool().to(net.weight.device))
        self.register_buffer("first", torch.eye(layers)[0, :, None, None].to(net.weight))
        self.from_x, self.from_h = nn.Parameter(from_x[:, 0].clone()), nn.Parameter(from_h.transpose(0, 1).contiguous())
        self.bias, self.gates = nn.Parameter(net.bias.detach()[:, None].clone()), nn.Parameter(gates.flatten(1))

    def forward(self, x: Tensor, lengths: None = None) -> Tensor:
        layers, width, delay = self.wiring.layers, self.wiring.width, self.wiring.delay
        batch, inputs = x.shape[1:]
        x = pad(x, (0, 0, 0, 0, 0, delay))
        drives = torch.addcmul(self.bias, self.first, (x @ self.from_x)[:, None])
        gate_drives, gates = x @ self.gates[:inputs] + self.gates[-1], self.gates[inputs:-1]
        h = c = x.new_zeros(layers, batch, width)
        outputs = []
        for step, (drive, gate_drive) in enumerate(zip(drives, gate_drives, strict=True)):
            state = h.transpose(0, 1).reshape(batch, -1)
            opening = torch.where(self.gated, sigmoid(torch.addmm(gate_drive, state, gates)), 1)
            scaled = opening.view(batch, layers, layers, 1).transpose(0, 1) * state.view(batch, layers, width)
            i, f, g, o = torch.baddbmm(drive, scaled.flatten(2), self.from_h).chunk(4, dim=2)
            c = torch.addcmul(sigmoid(f) * c, sigmoid(i), tanh(g))
            if step < layers - 1:  # the hold, from a zero state
                c = c * (torch.arange(layers, device=x.device) <= step)[:, None, None]
            h = sigmoid(o) * tanh(c)
            outputs.append(h[-1])
        return torch.stack(outputs[delay:])

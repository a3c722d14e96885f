"""Between a stacked nn.LSTM and the constrained d-LSTM that equals it.

The stack's layer i at position t is the d-LSTM's layer i at step t + i. Each layer of the d-LSTM holds its initial
state until the first input reaches it, so the two agree for any weights and any initial state.
"""

import torch
from torch import nn

from dlstm.models.build import Network
from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.architecture import Architecture
from dlstm.spec.wiring import NO_TAPS, Span
from dlstm.support.errors import SpecError


@torch.no_grad()
def flatten(lstm: nn.LSTM) -> DelayedLSTM:
    """The constrained d-LSTM, with delay `num_layers - 1`, that computes the same as a stacked LSTM.

    The weights are copied. The result takes (batch, time, features), whatever `lstm.batch_first` is.

    Args:
        lstm: One-way, without projections, and either without dropout or in evaluation mode.

    Example:
        >>> import torch, dlstm
        >>> lstm = torch.nn.LSTM(4, 8, num_layers=3, batch_first=True)
        >>> x = torch.randn(2, 5, 4)
        >>> torch.allclose(dlstm.flatten(lstm)(x), lstm(x)[0], atol=1e-5)
        True
    """
    if not isinstance(lstm, nn.LSTM):
        raise SpecError("lstm", type(lstm).__name__, "give a torch.nn.LSTM.")
    if lstm.bidirectional:
        raise SpecError("lstm.bidirectional", True, "no delay equals a Bi-LSTM. Flatten a one-way LSTM.")
    if lstm.proj_size:
        raise SpecError("lstm.proj_size", lstm.proj_size, "a d-LSTM has no projections. Use an LSTM without them.")
    if lstm.dropout and lstm.training and lstm.num_layers > 1:
        raise SpecError("lstm.dropout", lstm.dropout, "a d-LSTM has no dropout. Call lstm.eval() first.")
    [wiring] = Architecture("stacked", layers=lstm.num_layers, width=lstm.hidden_size).wirings(lstm.input_size)
    net = DelayedLSTM(wiring).to(lstm.get_parameter("weight_hh_l0"))
    for span in net.wiring.spans:
        net.weight[span.rows] = _weight_of(lstm, span).T
    for layer in range(lstm.num_layers):
        net.bias[layer] = sum(_biases_of(lstm, layer)) if lstm.bias else 0
    return net


@torch.no_grad()
def unflatten(net: Network) -> nn.LSTM:
    """The stacked nn.LSTM, with `batch_first=True`, that computes the same as a d-LSTM. The weights are copied.

    Args:
        net: A `stacked` network, or a `constrained` one with no lookahead, from `build` or `flatten`.

    Example:
        >>> import dlstm
        >>> net = dlstm.build(dlstm.Architecture("constrained", layers=3, width=8), input_size=4)
        >>> dlstm.unflatten(net)
        LSTM(4, 8, num_layers=3, batch_first=True)
    """
    if not isinstance(net, DelayedLSTM):
        raise SpecError("net", type(net).__name__, "give a constrained or stacked network from build or flatten.")
    wiring = net.wiring
    weight = net.weight
    if not wiring.is_stack or wiring.delay != wiring.layers - 1 or wiring.reverse or net.taps != NO_TAPS:
        needed = "the constrained pattern with inputs: first, outputs: last, lookahead 0 and no taps"
        raise SpecError("net", net.extra_repr(), f"no stack equals it. Only {needed} can be unflattened.")
    lstm = nn.LSTM(wiring.input_size, wiring.width, wiring.layers, batch_first=True).to(weight)
    for span in wiring.spans:
        _weight_of(lstm, span).copy_(weight[span.rows].T)
    for layer in range(wiring.layers):
        input_bias, recurrent_bias = _biases_of(lstm, layer)
        input_bias.copy_(net.bias[layer])
        recurrent_bias.zero_()
    return lstm


def _weight_of(lstm: nn.LSTM, span: Span) -> torch.Tensor:
    """The stack's weight (4 * width, inputs) that matches a span."""
    return getattr(lstm, f"weight_{'hh' if span.source == span.target else 'ih'}_l{span.target}")


def _biases_of(lstm: nn.LSTM, layer: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A layer's two biases, each (4 * width,)."""
    return getattr(lstm, f"bias_ih_l{layer}"), getattr(lstm, f"bias_hh_l{layer}")

"""The linear read-out of a network's output taps.

With h[j] the state at tap j, the two forms are

    full          y = bias + sum over j of weight[j] @ h[j]
    factorised    y = bias + weight @ (sum over j of tap_weight[j] * h[j])

`Taps.is_factorised` chooses. The second is the lookahead convolution of Wang et al. (2016), before a plain read-out.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

from dlstm.spec.wiring import Taps

MOST_SUMMED_PRODUCTS = 48  # outputs times taps. With more, a convolution is faster than a product and a shifted sum
_LANES = 16  # a convolution computes this many channels at once, however few it is asked for


class Readout(nn.Linear):
    """A read-out of `outputs` values from a network's output taps, each of `state_size` features.

    Attributes:
        taps: The number of output taps.
        weight: (outputs, taps * state_size), oldest tap first. If factorised, (outputs, state_size).
        tap_weight: If factorised, (taps, state_size), and otherwise None.
    """

    tap_weight: Tensor | None

    def __init__(self, state_size: int, taps: Taps, lookahead: int, outputs: int) -> None:
        is_factorised = taps.is_factorised(outputs)
        super().__init__(state_size if is_factorised else taps.output * state_size, outputs)
        self.taps = taps.output
        self.register_parameter("tap_weight", None)
        if is_factorised:
            # Taps near the answered position start largest. Equal or random weights would blur the states.
            nearness = 1 / (1 + torch.tensor(tap_offsets(taps.output, lookahead)).abs())
            self.tap_weight = nn.Parameter((nearness / nearness.norm())[:, None].repeat(1, state_size))

    def forward(self, states: Tensor) -> Tensor:
        """(..., taps * state_size) -> (..., outputs), for states side by side as a network returns them."""
        if self.tap_weight is not None:
            states = (states.unflatten(-1, self.tap_weight.shape) * self.tap_weight).sum(dim=-2)
        return super().forward(states)

    def of_history(self, history: Tensor, positions: Tensor | None = None) -> Tensor:
        """The outputs (outputs, batch * time), or only those at `positions` of the second axis.

        `history` is (batch, time + taps - 1, state_size), as `DelayedLSTM.history` returns it. It is never copied for
        each tap.
        """
        if self.taps > 1 and self.tap_weight is None:
            apply = _summed if self.out_features * self.taps <= MOST_SUMMED_PRODUCTS else _convolved
            outputs = apply(history, self.weight_by_tap()).flatten(1) + self.bias[:, None]
            return outputs if positions is None else outputs.index_select(1, positions)

        features = history if self.tap_weight is None else _filtered(history, self.tap_weight)
        features = features.flatten(0, 1)
        if positions is not None:
            features = features.index_select(0, positions)
        return torch.addmm(self.bias[:, None], self.weight, features.T)

    def weight_by_tap(self) -> Tensor:
        """The weights of the equal full read-out, (outputs, taps, state_size). For a full one, this is a view."""
        if self.tap_weight is None:
            return self.weight.unflatten(1, (self.taps, -1))
        return self.weight[:, None] * self.tap_weight


def tap_offsets(taps: int, lookahead: int) -> range:
    """For each tap of a line, oldest first: the latest input that it carries, counted from the answered position."""
    return range(lookahead - taps + 1, lookahead + 1)


def _as_image(history: Tensor) -> Tensor:
    """(batch, steps, features) -> (batch, features, steps, 1). In this layout, the convolutions need no transpose."""
    return history[:, :, None].permute(0, 3, 1, 2)


def _filtered(history: Tensor, tap_weight: Tensor) -> Tensor:
    """Each feature's weighted sum over its own taps: (batch, time, state_size)."""
    filtered = conv2d(_as_image(history), tap_weight.T[:, None, :, None], groups=history.shape[2])
    return filtered.squeeze(3).transpose(1, 2)


def _convolved(history: Tensor, weight: Tensor) -> Tensor:
    """The outputs (outputs, batch, time) under `weight` (outputs, taps, state_size), by one convolution.

    To fill its lanes, each run of `group` steps counts as one step, and the outputs of the whole run are its channels.
    """
    outputs, taps, _ = weight.shape
    batch, steps, _ = history.shape
    time = steps - taps + 1
    group = max(_LANES // outputs, 1)
    grouped_taps = math.ceil((taps + group - 1) / group)
    grouped_steps = math.ceil(time / group) + grouped_taps - 1

    grouped_history = pad(history, (0, 0, 0, grouped_steps * group - steps)).reshape(batch, grouped_steps, -1)
    shifted_weights = [pad(weight, (0, 0, shift, grouped_taps * group - taps - shift)) for shift in range(group)]
    grouped_weight = torch.cat(shifted_weights).reshape(group * outputs, grouped_taps, -1)
    y = conv2d(_as_image(grouped_history), _as_image(grouped_weight)).reshape(batch, group, outputs, -1)
    return y.permute(2, 0, 3, 1).flatten(2)[..., :time]


def _summed(history: Tensor, weight: Tensor) -> Tensor:
    """What `_convolved` returns, from the product of each tap's weights with every state."""
    products = weight.flatten(0, 1) @ history.flatten(0, 1).T
    return _ShiftedSum.apply(products.view(*weight.shape[:2], *history.shape[:2]))


class _ShiftedSum(torch.autograd.Function):
    """y[o, b, t] = sum over j of products[o, j, b, t + j]. Torch's own gradient of the strided view is slow."""

    @staticmethod
    def forward(ctx: Any, products: Tensor) -> Tensor:
        """(outputs, taps, batch, time + taps - 1), contiguous -> (outputs, batch, time)."""
        outputs, ctx.taps, batch, steps = products.shape
        by_output, by_tap, by_sequence, _ = products.stride()
        shape = (outputs, ctx.taps, batch, steps - ctx.taps + 1)
        return products.as_strided(shape, (by_output, by_tap + 1, by_sequence, 1)).sum(dim=1)

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> Tensor:
        """d_products[o, j, b, s] = d_y[o, b, s - j], or zero where there is none."""
        extra = ctx.taps - 1
        windows = pad(d_y, (extra, extra)).unfold(2, d_y.shape[2] + extra, 1).transpose(1, 2)
        return windows.index_select(1, torch.arange(extra, -1, -1, device=d_y.device))

"""Adam with gradient clipping, in a handful of calls.

torch.optim's bookkeeping takes as long as a small network's whole step, and its first use imports the compiler.
"""

from collections.abc import Iterable

import torch
from torch import Tensor


class ClippedAdam:
    """Equal to `clip_grad_norm_` followed by `torch.optim.Adam`."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, clip_norm: float) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = torch.zeros((), device=self._parameters[0].device)
        self.learning_rate = torch.full_like(self._steps, learning_rate)  # a tensor, so that a graph sees it change
        self._clip_norm = clip_norm

    def state(self) -> dict[str, Tensor]:
        """The tensors that change in training: themselves, and not copies."""
        moments = enumerate([*self._means, *self._squares])
        return {"steps": self._steps} | {str(index): moment for index, moment in moments}

    def minimise(self, loss: Tensor) -> None:
        """One step down the gradient of `loss`."""
        gradients = [each.contiguous() for each in torch.autograd.grad(loss, self._parameters, materialize_grads=True)]
        with torch.no_grad():
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            torch._fused_adam_(
                self._parameters,
                gradients,
                self._means,
                self._squares,
                [],
                [self._steps.add_(1)] * len(gradients),
                lr=self.learning_rate,
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
                grad_scale=norm.div_(self._clip_norm).clamp_(min=1),
            )

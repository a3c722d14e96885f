"""Adam with gradient clipping, in a handful of calls.

torch.optim's bookkeeping takes as long as a small network's whole step, and its first use imports the compiler.
"""

from collections.abc import Iterable

import torch
from torch import Tensor


class ClippedAdam:
    """An optimiser whose step equals `clip_grad_norm_` followed by that of `torch.optim.Adam`."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, clip_norm: float) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = torch.zeros((), device=self._parameters[0].device)
        # The rate is a tensor, so that a captured CUDA graph sees it change.
        self.learning_rate = torch.full_like(self._steps, learning_rate)
        self._clip_norm = clip_norm

    def state(self) -> dict[str, Tensor]:
        """The tensors that change in training, by name. They are not copies, so writing to them restores a state."""
        state = {"steps": self._steps}
        for index, moment in enumerate([*self._means, *self._squares]):
            state[str(index)] = moment
        return state

    def minimise(self, loss: Tensor) -> None:
        """Take one step down the gradient of `loss`."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradients = tuple(gradient.contiguous() for gradient in gradients)
        with torch.no_grad():
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            divisor = norm.div_(self._clip_norm).clamp_(min=1)  # dividing the gradients by this clips them
            self._steps.add_(1)
            torch._fused_adam_(
                self._parameters,
                gradients,
                self._means,
                self._squares,
                [],  # the moments' maxima, which only AMSGrad keeps
                [self._steps] * len(gradients),
                lr=self.learning_rate,
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
                grad_scale=divisor,
            )

"""The Triton kernel is compiled for the device at hand, so it is checked there before a network relies on it."""

import math
import warnings
from dataclasses import replace

import torch
from torch import Tensor

from dlstm.models import reference
from dlstm.spec.wiring import Wiring

_TOLERANCE = {"tf32x3": 2e-4, "tf32": 2e-2, "bf16": 1e-1}
_passed: dict[object, bool] = {}  # by what decides the compiled code


class FallbackWarning(UserWarning):
    """A fast path does not work here, and a slower one is used."""


def triton_passes_check(wiring: Wiring, weight: Tensor) -> bool:
    """Whether the code that this wiring compiles to agrees with the reference. Each such code is checked once."""
    code_key: object = None  # stays None if Triton cannot be imported
    try:
        from dlstm.kernels.cuda.function import launch_for

        launch = launch_for(wiring, weight)
        code_key = weight.device, launch, wiring.width % 16 == 0, wiring.width == 1  # Triton specialises on both
        if code_key not in _passed:
            _compare(wiring, weight.device, _TOLERANCE[launch.precision])
            _passed[code_key] = True
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        if code_key not in _passed:
            _passed[code_key] = False
            cause = f"{type(error).__name__}: {error}"[:300]
            remedy = "Using cuDNN, or plain torch for gated blocks."
            message = f"The Triton kernel failed its check on {weight.device} ({cause}). {remedy}"
            warnings.warn(message, FallbackWarning, stacklevel=2)
    return _passed[code_key]


@torch.inference_mode(False)
@torch.enable_grad()
def _compare(wiring: Wiring, device: torch.device, tolerance: float) -> None:
    """Raise ArithmeticError unless the kernel's outputs and gradients on a small random batch match the reference's."""
    from dlstm.kernels.cuda.function import recurrence

    wiring = replace(wiring, delay=max(wiring.hold))
    batch = 19  # one whole program's sequences, and part of another's
    time = 4
    generator = torch.Generator().manual_seed(0)

    def random(*shape: int, scale: float = 1.0) -> Tensor:
        return (torch.randn(shape, generator=generator, device="cpu") * scale).to(device).requires_grad_()

    scale = (wiring.input_size + wiring.layers * wiring.width) ** -0.5
    columns = 4 * wiring.width
    x = random(batch, time, wiring.input_size)
    state = random(2, wiring.layers, batch, wiring.width)
    parameters = random(wiring.weight_rows, columns, scale=scale), random(wiring.layers, columns)
    gates = random(wiring.gate_size, scale=scale) if wiring.gate_size else None
    lengths = torch.arange(batch, device=device) % (time + 1)
    d_y = random(batch, time, wiring.output_size)
    leaves = [x, state, *parameters]
    if gates is not None:
        leaves.append(gates)

    kernel_y = recurrence(wiring, x, lengths, state, *parameters, gates)
    with torch.autocast(device.type, enabled=False):
        reference_y = reference.recurrence(wiring, x, lengths, state, *parameters, gates)
        actual = [kernel_y, *torch.autograd.grad(kernel_y, leaves, d_y)]
        expected = [reference_y, *torch.autograd.grad(reference_y, leaves, d_y)]
    for one, other in zip(actual, expected, strict=True):
        error = float(((one - other).abs().max() / other.abs().max()).detach())
        if math.isnan(error) or error > tolerance:
            raise ArithmeticError(f"it is off by {error:.1e} of the reference")

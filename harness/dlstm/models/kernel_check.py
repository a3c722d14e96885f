"""The Triton kernel is compiled for the device at hand, so it is checked there before a network relies on it."""

import warnings
from dataclasses import replace

import torch
from torch import Tensor

from dlstm.models import reference
from dlstm.spec.wiring import Wiring

_TOLERANCE = {"tf32x3": 2e-4, "tf32": 2e-2, "bf16": 1e-1}
_verdicts: dict[object, bool] = {}


class FallbackWarning(UserWarning):
    """A fast path does not work here, and a slower one is used."""


def triton_passes_check(wiring: Wiring, weight: Tensor) -> bool:
    """Whether the code that this wiring compiles to agrees with the reference. Each such code is checked once."""
    compiled: object = None
    try:
        from dlstm.kernels.cuda.function import launch_for

        launch = launch_for(wiring, weight)
        compiled = weight.device, launch, wiring.width % 16 == 0, wiring.width == 1  # Triton specialises on both
        if compiled not in _verdicts:
            _compare(wiring, weight.device, _TOLERANCE[launch.precision])
            _verdicts[compiled] = True
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        if compiled not in _verdicts:
            _verdicts[compiled], cause = False, f"{type(error).__name__}: {error}"[:300]
            remedy = "Using cuDNN, or plain torch for gated blocks."
            warnings.warn(
                f"The Triton kernel failed its check on {weight.device} ({cause}). {remedy}", FallbackWarning, 2
            )
    return _verdicts[compiled]


@torch.inference_mode(False)
@torch.enable_grad()
def _compare(wiring: Wiring, device: torch.device, tolerance: float) -> None:
    from dlstm.kernels.cuda.function import recurrence

    wiring, batch, time = replace(wiring, delay=max(wiring.hold)), 19, 4
    generator = torch.Generator().manual_seed(0)

    def random(*shape: int, scale: float = 1.0) -> Tensor:
        return (torch.randn(shape, generator=generator, device="cpu") * scale).to(device).requires_grad_()

    scale, columns = (wiring.input_size + wiring.layers * wiring.width) ** -0.5, 4 * wiring.width
    x, state = random(batch, time, wiring.input_size), random(2, wiring.layers, batch, wiring.width)
    parameters = random(wiring.weight_rows, columns, scale=scale), random(wiring.layers, columns)
    gates = random(wiring.gate_size, scale=scale) if wiring.gate_size else None
    lengths, d_y = torch.arange(batch, device=device) % (time + 1), random(batch, time, wiring.output_size)
    leaves = [x, state, *parameters, *([] if gates is None else [gates])]

    ours = recurrence(wiring, x, lengths, state, *parameters, gates)
    with torch.autocast(device.type, enabled=False):
        theirs = reference.recurrence(wiring, x, lengths, state, *parameters, gates)
        got, want = ([y, *torch.autograd.grad(y, leaves, d_y)] for y in (ours, theirs))
    for one, other in zip(got, want, strict=True):
        if not (error := float(((one - other).abs().max() / other.abs().max()).detach())) <= tolerance:
            raise ArithmeticError(f"it is off by {error:.1e} of the reference")

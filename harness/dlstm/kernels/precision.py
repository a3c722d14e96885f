"""The GPU back ends take their precision from the same switches as nn.LSTM."""

import torch
from torch import Tensor


def bfloat16_allowed(x: Tensor) -> bool:
    """Whether autocast to bfloat16 is on for the device of `x`."""
    device = x.device.type
    return torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16


def product_precision(x: Tensor) -> str:
    """The precision of Triton's matrix products. Sums and states are float32 in every case."""
    if bfloat16_allowed(x):
        return "bf16"
    # Three TF32 products are as accurate as one in float32, and still run on the tensor cores.
    return "tf32" if torch.backends.cudnn.allow_tf32 else "tf32x3"

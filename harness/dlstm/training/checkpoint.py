"""The content of a checkpoint, and its form as safetensors."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from dlstm.spec.records import Checkpoint, Epoch, Growth


class TrainingState(NamedTuple):
    """A trial between two epochs: all that it needs to go on exactly as if it had never stopped."""

    epochs: list[Epoch]
    growth: list[Growth]
    tensors: Mapping[str, dict[str, Tensor]]  # by group, such as "model", and then by name

    def to_checkpoint(self) -> Checkpoint:
        """This state as bytes. `load_state` is the inverse."""
        flat = {}
        for group, tensors in self.tensors.items():
            for name, tensor in tensors.items():
                flat[f"{group}/{name}"] = tensor.detach().to("cpu", copy=True).contiguous()
        # The history is stored as a tensor, because safetensors reads metadata only from files.
        history = json.dumps([self.epochs, self.growth]).encode()
        flat["history"] = torch.frombuffer(bytearray(history), dtype=torch.uint8)
        return Checkpoint(safetensors.torch.save(flat))


def load_state(checkpoint: Checkpoint) -> TrainingState:
    """The state that a checkpoint holds, with its tensors on the CPU."""
    flat = safetensors.torch.load(checkpoint.content)
    epochs, growth = json.loads(flat.pop("history").numpy().tobytes())
    tensors: dict[str, dict[str, Tensor]] = {}
    for key, tensor in flat.items():
        group, _, name = key.partition("/")
        tensors.setdefault(group, {})[name] = tensor
    return TrainingState([Epoch(*row) for row in epochs], [Growth(*row) for row in growth], tensors)

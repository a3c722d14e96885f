"""A trial between two epochs, as safetensors: all that it needs to go on exactly as if it had never stopped."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from dlstm.spec.records import Checkpoint, Epoch, Growth

Tensors = dict[str, Tensor]


class State(NamedTuple):
    epochs: list[Epoch]
    growth: list[Growth]
    tensors: Mapping[str, Tensors]  # in named groups

    def save(self) -> Checkpoint:
        flat = {
            f"{group}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
            for group, tensors in self.tensors.items()
            for name, tensor in tensors.items()
        }
        # As a tensor, because safetensors reads metadata from files only.
        history = torch.frombuffer(bytearray(json.dumps([self.epochs, self.growth]).encode()), dtype=torch.uint8)
        return Checkpoint(safetensors.torch.save(flat | {"history": history}))


def load_state(checkpoint: Checkpoint) -> State:
    flat = safetensors.torch.load(checkpoint.content)
    epochs, growth = json.loads(flat.pop("history").numpy().tobytes())
    tensors: dict[str, Tensors] = {}
    for key, tensor in flat.items():
        group, _, name = key.partition("/")
        tensors.setdefault(group, {})[name] = tensor
    return State([Epoch(*each) for each in epochs], [Growth(*each) for each in growth], tensors)

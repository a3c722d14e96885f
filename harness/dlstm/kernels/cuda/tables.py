"""A wiring as index tensors for the Triton kernel.

A layer's spare slots index a zero that is appended to the weights, so they add nothing and their gradient is dropped.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from dlstm.spec.wiring import Wiring

_WIDE_OPEN = 30.0  # a logit whose sigmoid is exactly 1 in float32


class IndexTables(NamedTuple):
    """Where the kernel finds each layer's sources, and where its weights lie in the network's parameters."""

    sources: Tensor  # (layers, slots): the layer that each slot reads, or -1
    readers: Tensor  # (layers, layers): the slots, as target * slots + slot, that read each layer; then -1
    hold: Tensor  # (layers,)
    block_rows: Tensor  # (layers, slots, width), of the weight
    input_rows: Tensor  # (input_size, layers that read x), of the weight
    # The rest index the gates' weights.
    gate_on_state: Tensor  # (layers, slots, 2, width): on the layer below, and on the layer itself
    gate_on_input: Tensor  # (input_size, layers, slots)
    gate_bias: Tensor  # (layers, slots)
    ungated_logit: Tensor  # (layers, slots): added to the logits, so that an ungated block is always open


# Never evicted, because a CUDA graph may hold these addresses.
@cache
@torch.inference_mode(False)
def tables_for(wiring: Wiring, device: torch.device) -> IndexTables:
    """The tables of a wiring, on a device."""
    layers = wiring.layers
    width = wiring.width
    inputs = wiring.input_size
    blocks = [[span for span in wiring.blocks if span.target == layer] for layer in range(layers)]
    slots = max(map(len, blocks))

    def indices(part: slice) -> Tensor:
        return torch.arange(part.start, part.stop)

    tables = IndexTables(
        sources=torch.full((layers, slots), -1).int(),
        readers=torch.full((layers, layers), -1).int(),
        hold=torch.tensor(wiring.hold).int(),
        block_rows=torch.full((layers, slots, width), wiring.weight_rows),
        input_rows=torch.stack([indices(wiring.spans_into(layer)[0].rows) for layer in wiring.input_layers], dim=1),
        gate_on_state=torch.full((layers, slots, 2, width), wiring.gate_size),
        gate_on_input=torch.full((inputs, layers, slots), wiring.gate_size),
        gate_bias=torch.full((layers, slots), wiring.gate_size),
        ungated_logit=torch.full((layers, slots), _WIDE_OPEN),
    )
    reader_counts = [0] * layers
    for layer, spans in enumerate(blocks):
        for slot, span in enumerate(spans):
            tables.sources[layer, slot] = span.source
            tables.block_rows[layer, slot] = indices(span.rows)
            tables.readers[span.source, reader_counts[span.source]] = layer * slots + slot
            reader_counts[span.source] += 1
            if span.gate:
                below, own, bias = indices(span.gate).split([width if layer else inputs, width, 1])
                if layer:
                    tables.gate_on_state[layer, slot, 0] = below
                else:
                    tables.gate_on_input[:, layer, slot] = below
                tables.gate_on_state[layer, slot, 1] = own
                tables.gate_bias[layer, slot] = bias[0]
                tables.ungated_logit[layer, slot] = 0
    return IndexTables(*(table.to(device) for table in tables))

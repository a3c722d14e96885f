"""A trial's recurrent matrix, read without torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlstm.results.reader import Results, architecture_of


def recurrent_strengths(results: Results, trial: int, row: Mapping[str, Any]) -> NDArray[Any]:
    """(target unit, source unit): the RMS of the four gates' weights, and NaN in empty blocks. Not for a Bi-LSTM."""
    [wiring], width = architecture_of(row).wirings(row["input_size"]), row["width"]
    with results.weights_reader(trial, "numpy") as file:
        weight = file.get_tensor("network.weight")
    blocks = np.full((wiring.layers, width, wiring.layers, width), np.nan, np.float32)
    for span in wiring.blocks:
        blocks[span.target, :, span.source] = np.sqrt(np.square(weight[span.rows]).reshape(width, 4, width).mean(1)).T
    return blocks.reshape(wiring.layers * width, -1)

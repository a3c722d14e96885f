"""The memory that a trial will need, known before it starts."""

from dlstm.spec.records import Config
from dlstm.tasks.data import Data

PROCESS_BYTES = 400_000_000  # Python with torch and Numba
_FLOAT_BYTES = 4
_COPIES_OF_WEIGHTS = 8  # themselves, the best so far, Adam's two moments, the kernel's packing, and gradients
_SAVED_FLOATS_PER_UNIT = {"cpu": 6, "cuda": 24}  # what the kernel keeps of each step for the backward pass


def trial_bytes(config: Config, data: Data, device: str = "cpu") -> int:
    """An estimate of a trial's peak memory, without the data and the process itself."""
    architecture, train = config
    weight_floats = _COPIES_OF_WEIGHTS * architecture.parameter_count(data.features, data.objective.size)

    sequences = min(train.batch_size, len(data.train))
    longest = int(data.train.lengths.max())
    # The CPU's kernel follows each sequence's own length, and the GPU's pads them all.
    length = data.train.lengths.mean() if device == "cpu" else longest
    saved_steps = int(sequences * (length + architecture.delay + architecture.layers)) + longest
    units = sum(wiring.layers * wiring.width for wiring in architecture.wirings(data.features))
    saved_floats = saved_steps * units * _SAVED_FLOATS_PER_UNIT[device]

    # Inputs and outputs are padded on any device, and have gradients.
    floats_per_position = 2 * (data.features + architecture.output_size) + 4 * data.objective.size
    padded_floats = sequences * longest * floats_per_position
    return _FLOAT_BYTES * (weight_floats + saved_floats + padded_floats)

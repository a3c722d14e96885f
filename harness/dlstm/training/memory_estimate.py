"""The memory that a trial will need, known before it starts."""

from dlstm.models.readout import MOST_SUMMED_PRODUCTS
from dlstm.spec.architecture import Architecture
from dlstm.spec.records import Config
from dlstm.spec.wiring import NO_TAPS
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
    floats_per_position = 2 * (data.features + architecture.state_size) + 4 * data.objective.size
    padded_floats = sequences * longest * floats_per_position
    line_floats = sequences * _delay_line_floats(architecture, data, longest)
    return _FLOAT_BYTES * (weight_floats + saved_floats + padded_floats + line_floats)


def _delay_line_floats(architecture: Architecture, data: Data, length: int) -> int:
    """What the taps add for one sequence, with the gradients."""
    if architecture.taps == NO_TAPS:
        return 0
    steps = length + max(architecture.delay, architecture.output_taps - 1)
    # The inputs are copied for each tap. The states are not, but the read-out makes one more tensor as long as they.
    products = data.objective.size * architecture.output_taps
    readout_floats = architecture.state_size + (products if products <= MOST_SUMMED_PRODUCTS else 0)
    return 2 * steps * (architecture.input_taps * data.features + readout_floats)

"""The memory that a trial will need, known before it starts."""

from dlstm.spec.records import Config
from dlstm.tasks.data import Data

PROCESS_BYTES = 400_000_000  # Python with torch and Numba
_COPIES_OF_WEIGHTS = 8  # themselves, the best so far, Adam's two, the kernel's packing, and gradients
_TAPE_FLOATS_A_UNIT = {"cpu": 6, "cuda": 24}


def trial_bytes(config: Config, data: Data, device: str = "cpu") -> int:
    architecture, train = config
    weights = architecture.parameter_count(data.features, data.objective.size)
    sequences, longest = min(train.batch_size, len(data.train)), int(data.train.lengths.max())
    # On a CPU the tape follows each sequence's own length. Inputs and outputs are padded, and have gradients.
    length = data.train.lengths.mean() if device == "cpu" else longest
    taped_steps = int(sequences * (length + architecture.delay + architecture.layers)) + longest
    units = sum(wiring.layers * wiring.width for wiring in architecture.wirings(data.features))
    padded = 2 * (data.features + architecture.output_size) + 4 * data.objective.size
    tape = taped_steps * units * _TAPE_FLOATS_A_UNIT[device]
    return 4 * (_COPIES_OF_WEIGHTS * weights + tape + sequences * longest * padded)

"""The memory that a trial will need, known before it starts."""

from dlstm.tasks.data import Data
from dlstm.training.records import Config

_PROCESS = 400_000_000  # Python with torch and Numba
_COPIES_OF_WEIGHTS = 8  # themselves, the best so far, Adam's two, the kernel's packing, and gradients


def trial_bytes(config: Config, data: Data) -> int:
    architecture, train = config
    weights = architecture.parameter_count(data.features, data.objective.size)
    sequences = min(train.batch_size, len(data.train))
    longest = int(data.train.lengths.max())
    # The tape follows each sequence's own length; inputs and outputs are padded, and have gradients.
    taped_steps = int(sequences * (data.train.lengths.mean() + architecture.delay + architecture.layers)) + longest
    tape = sum(6 * wiring.layers * wiring.width for wiring in architecture.wirings(data.features))
    padded = 2 * (data.features + architecture.output_size) + 4 * data.objective.size
    return _PROCESS + 4 * (_COPIES_OF_WEIGHTS * weights + taped_steps * tape + sequences * longest * padded)

"""What the embedded Ray's workers import as they start, while the driver is still loading its data."""

from dlstm.support.memory import light_garbage_collection

with light_garbage_collection():
    import dlstm.kernels.cpu.function
    import dlstm.training.worker  # noqa: F401

"""Embedded Ray's workers import this as they start, while the driver still loads its data."""

from dlstm.support.memory import light_garbage_collection

with light_garbage_collection():
    import dlstm.kernels.cpu.function
    import dlstm.training.worker  # noqa: F401

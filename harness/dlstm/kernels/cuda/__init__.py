"""The GPU back ends: a Triton recurrence, and cuDNN."""

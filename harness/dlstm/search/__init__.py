"""A sweep: its plan, the Optuna search, the driver and the Ray workers."""

"""A sweep from its plan to its rows: what to train next, the driver's loop, and the block study."""

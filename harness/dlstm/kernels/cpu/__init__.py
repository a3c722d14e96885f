"""The CPU back end: Numba with explicit SIMD, and the units in the lanes."""

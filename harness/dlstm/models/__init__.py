"""The networks: their equations (`reference.py`), their modules, and flattening. `dlstm.kernels` defines the terms."""

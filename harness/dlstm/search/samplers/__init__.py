"""The samplers, one to a file. `base.py` says how to add one."""

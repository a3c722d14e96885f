"""The source of an exported `model.py`.

`trained/bundling.py` joins one of these modules with all that it imports from dlstm. So each of them, and each module
that they import, may use only the standard library and torch.
"""

"""The CPU back end: Numba with explicit SIMD. Begin reading at `function.py`, and then `forward.py`.

Terms, beside those of `dlstm.kernels`:
    vector, lane: One SIMD register, and one of its `LANES` floats. A layer's units lie along the lanes.
    padded: The width, rounded up to whole vectors.
    share: The sequences of a batch that one thread runs. Each call of compiled code handles one share.
    row: One sequence of a share. Rows are sorted longest first, so those still running are always the first ones.
    chunk: At most `CHUNK` rows that go through one matrix product together.
    operand: What a layer multiplies by its weights for one row and step: its sources side by side, and then a 1
        for the bias. Its size without that 1 is the layer's *fan-in*.
    record: The h, c and gates of one layer, row and step.
    tape: All the records, which the forward pass writes and the backward pass reads.
    panel: `PANEL` neighbouring columns of a matrix. *Packed* weights are stored panel by panel.
    tile: At most `TILE_ROWS` rows of one panel of a product, which are summed in registers.
    stride: The distance in floats from one row of a matrix to the next.
"""

"""The GPU back end, in Triton. Begin reading at `function.py`, and then `forward.py`.

Terms, beside those of `dlstm.kernels`:
    drive: The part of z that comes from x and the bias. It is computed for all steps before the time loop. The *gate
        drive* is the same part of the gates' logits.
    slot: A layer's non-empty blocks fill its first slots. Every layer has as many slots as the fullest one.
    program: One instance of a Triton kernel. It works on 16 sequences, which are its *rows*.
    group: 16 units of one layer, which one warp computes.
    tile: `GROUPS` groups that a program computes at once. Its values are shaped (groups, rows, units), so the layers
        of a step run side by side.
    place: An index into the first three dimensions of an array shaped (steps, batch, layers, ...).
    persistent: A launch in which one program runs all tiles and all steps for its rows.
"""

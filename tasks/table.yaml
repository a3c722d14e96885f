task: table
description: >-
  Predict one column of a Parquet or CSV file that has one row for each step. Give `path` and `target`. Scored by
  accuracy for classes, and by mean squared error in the target's own units for numbers.
options:
  context: 32   # unscored steps on each side of a training window
  data_seed: 0  # of the split, where there is a `sequence` column
params: 10000
# A network trains until it stops improving, in batches of 16 windows, or fewer on a small table.
train: {max_epochs: 300, learning_rate: 5e-3, patience: 10}

task: reversal
description: >-
  Write a sequence of uniform random symbols backwards. A model can only guess the symbols that it has not seen yet,
  so its accuracy has a closed-form bound that rises with its lookahead. Scored by accuracy.
options:
  length: 8
  vocabulary: 4
  samples: 4000       # training sequences
  eval_samples: 2000  # validation sequences, and as many test sequences
  data_seed: 0
params: 10000
train: {epochs: 30, batch_size: 64, learning_rate: 1e-2, patience: 10}

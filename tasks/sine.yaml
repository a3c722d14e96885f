task: sine
description: >-
  Predict the sine of a random linear filter of the input. The filter reaches `future` steps ahead, so the error
  falls sharply once the lookahead covers them. Scored by mean squared error.
options:
  length: 50
  past: 15            # filter taps up to and including the present step
  future: 5           # filter taps after it
  gamma: 0.1          # larger is more non-linear
  samples: 4000       # training sequences
  eval_samples: 1000  # validation sequences, and as many test sequences
  data_seed: 0
params: 10000
train: {epochs: 30, batch_size: 32, learning_rate: 1e-2, patience: 10}

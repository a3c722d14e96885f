# Reversal as in Turek et al. (2020), for a GPU cluster.
task: {name: reversal, length: 20, vocabulary: 4, samples: 10000, eval_samples: 2000}
params: 42404  # one layer of 100 units
seeds: 5
train: {epochs: 1000, batch_size: 100, learning_rate: 1e-3, schedule: constant, patience: 10}
architectures:
  - {family: [stacked, bidirectional]}
  - {family: unconstrained, delay: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]}

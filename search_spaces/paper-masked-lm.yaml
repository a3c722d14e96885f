# Masked characters as in Turek et al. (2020), for a GPU cluster.
task: {name: masked-lm, corpus: text8, length: 180, mask_rate: 0.2, embedding: 10}
params: 4267035  # one layer of 1,024 units
seeds: 5
train: {epochs: 20, batch_size: 128, learning_rate: 1e-3, schedule: constant, patience: 20}
architectures:
  - {family: [stacked, bidirectional], layers: [1, 2, 5]}
  - {family: unconstrained, delay: [1, 5, 8, 10]}
  # These are not in the paper.
  - {family: tapped, lookahead: [1, 5, 8, 10]}

# The filtered sine as in Turek et al. (2020), for a GPU cluster. The filter always has 20 taps.
task:
  - &sine {name: sine, length: 50, past: 20, future: 0, gamma: [0.1, 0.5, 1, 2, 3, 5], samples: 10000, eval_samples: 2000}
  - {<<: *sine, past: 18, future: 2}
  - {<<: *sine, past: 15, future: 5}
  - {<<: *sine, past: 12, future: 8}
  - {<<: *sine, past: 10, future: 10}
  - {<<: *sine, past: 8, future: 12}
params: 40901  # one layer of 100 units
seeds: 5
train: {epochs: 1000, batch_size: 100, learning_rate: 1e-3, schedule: constant, patience: 10}
architectures:
  - {family: [stacked, bidirectional]}
  - {family: unconstrained, delay: [2, 5, 8, 10]}
  # These are not in the paper.
  - {family: bidirectional, layers: 2}
  - {family: tapped, lookahead: [2, 5, 8, 10]}

# The named families at three learning rates.
task: {name: reversal, length: 8, samples: 1024, eval_samples: 256}
params: 4000
seeds: 1
train: {epochs: 20, batch_size: 32}
search:
  trials: all
  finalists: 1
  family: [constrained, skip, feedback, gated-feedback]
  layers: [1, 2, 3]
  inputs: [first, all]
  outputs: [last, all]
  lookahead: [1, 3, 5, 7]
  learning_rate: [3e-3, 1e-2, 3e-2]

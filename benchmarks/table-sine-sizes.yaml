# Delays, sizes and learning rates together.
task: {name: sine, length: 30, past: 6, future: 4, gamma: 0.5, samples: 1280, eval_samples: 256}
seeds: 1
train: {epochs: 15}
search:
  trials: all
  finalists: 1
  family: [constrained, skip]
  layers: [1, 3]
  delay: [0, 2, 4, 5, 6, 7, 9, 12]
  params: [500, 1500, 4500]
  learning_rate: [2e-3, 5e-3, 1.5e-2, 4e-2, 1e-1]

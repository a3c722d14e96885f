# Every block pattern of two and three layers at six lookaheads.
task: {name: sine, length: 30, past: 6, future: 3, gamma: 1, samples: 1280, eval_samples: 256}
params: 3000
seeds: 1
train: {epochs: 20}
search:
  trials: all
  finalists: 1
  family: custom
  layers: [2, 3]
  lookahead: {min: 0, max: 5}

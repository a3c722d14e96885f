task: {name: sine, length: 8, past: 2, future: 1, samples: 32, eval_samples: 16}
seeds: 1
train: {epochs: 2}
architectures:
- {family: gated-feedback, layers: 2, width: 2, lookahead: 1, input_taps: 2}
search:
  trials: 2
  finalists: 1
  layers: 2
  width: 2
  lookahead: [0, 2]
  output_taps: 2

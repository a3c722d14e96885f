# The target depends on the next 4 inputs. Watch the error fall off a cliff when the lookahead reaches 4.
task: {name: sine, length: 30, past: 6, future: 4, gamma: 0.5, samples: 3200, eval_samples: 500}
params: 5000
seeds: 3
train: {epochs: 15}
architectures:
  - {family: [stacked, bidirectional]}
  - {family: tapped, lookahead: [1, 2, 3, 4, 6]}  # these measure the lookahead that is needed
  - {family: unconstrained, delay: [3, 4, 6]}     # the paper's d-LSTM, which must learn its delay
search:
  trials: 16
  finalists: 2
  family: custom
  layers: [2, 3]
  lookahead: {min: 0, max: 6}

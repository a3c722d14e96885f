# How much of a Bi-LSTM's advantage does a few characters' wait buy?
task: {name: masked-lm, corpus: tinyshakespeare}
seeds: 3
architectures:
  - stacked
  - {family: bidirectional, layers: 2}
  - {family: tapped, lookahead: [1, 2, 4, 8]}
  - {family: unconstrained, delay: [2, 4]}

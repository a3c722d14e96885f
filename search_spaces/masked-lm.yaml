# How much of a Bi-LSTM's advantage does a few characters' wait buy?
task: {name: masked-lm, corpus: tinyshakespeare}
seeds: 3
architectures:
  - {family: [stacked, bidirectional]}
  - {family: unconstrained, delay: [1, 2, 4, 8]}

# paper-masked-lm for two cores: a 90th of the text, with the card's size and optimiser.
task: {name: masked-lm, corpus: tinyshakespeare}
seeds: 5
train: {epochs: 6}
architectures:
  - stacked
  - {family: bidirectional, layers: [1, 2]}
  - {family: unconstrained, delay: [1, 3, 5, 8]}

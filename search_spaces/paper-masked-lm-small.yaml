# paper-masked-lm for two cores: a 90th of the text, with the card's size and optimiser.
# The paper's own model is `unconstrained`. The tapped networks are not in the paper.
task: {name: masked-lm, corpus: tinyshakespeare}
seeds: 3
train: {epochs: 15}
architectures:
  - {family: bidirectional, layers: 2}
  - {family: unconstrained, delay: [3, 5, 8]}
  - {family: tapped, lookahead: [3, 8, 32]}

# paper-sine for two cores: a coarser grid and a fifth of the data, with the card's size and optimiser.
task:
  - {name: sine, past: 18, future: 2, gamma: [0.1, 2, 5], samples: 2000}
  - {name: sine, past: 15, future: 5, gamma: [0.1, 2, 5], samples: 2000}
  - {name: sine, past: 12, future: 8, gamma: [0.1, 2, 5], samples: 2000}
seeds: 5
architectures:
  - bidirectional
  - {family: unconstrained, delay: 5}

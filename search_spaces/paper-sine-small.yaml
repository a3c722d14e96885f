# paper-sine for two cores: half the length and half the filter, a coarser grid, and the card's optimiser.
# The paper's own model is `unconstrained`. The tapped network is not in the paper.
task:
  - {name: sine, length: 25, past: 9, future: 1, gamma: [2, 5]}
  - {name: sine, length: 25, past: 7, future: 3, gamma: [2, 5]}
  - {name: sine, length: 25, past: 5, future: 5, gamma: [2, 5]}
params: 4385  # one layer of 32 units
seeds: 3
train: {epochs: 40}
architectures:
  - {family: bidirectional, layers: [1, 2]}
  - {family: [unconstrained, tapped], delay: 3}

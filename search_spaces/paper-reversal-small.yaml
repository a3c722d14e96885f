# paper-reversal for two cores: half the length, data and units, with the card's optimiser.
task: {name: reversal, length: 10, vocabulary: 4, samples: 5000, eval_samples: 2000}
params: 11204  # one layer of 50 units
seeds: 5
train: {epochs: 60}
architectures:
  - {family: [stacked, bidirectional]}
  - {family: unconstrained, delay: [1, 2, 3, 4, 5, 6, 7, 8, 9]}

# Accuracy rises with the delay, up to 1/V + (1 - 1/V) * min(T, floor((T + delay + 1) / 2)) / T.
task: {name: reversal, length: 8, vocabulary: 4}
seeds: 3
architectures:
  - {family: [stacked, bidirectional]}
  - {family: [unconstrained, tapped], delay: [1, 3, 5, 7]}

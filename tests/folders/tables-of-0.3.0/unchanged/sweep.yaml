task:
  name: table
  path: [counts.csv, faults.csv]
  target: y
seeds: 1
train: {epochs: 2}
architectures:
- {family: stacked, width: 2}

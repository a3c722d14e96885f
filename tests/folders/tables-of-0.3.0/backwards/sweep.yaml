task: {name: table, path: newest-first.csv, target: y}
seeds: 1
train: {epochs: 2}
architectures:
- {family: stacked, width: 2}

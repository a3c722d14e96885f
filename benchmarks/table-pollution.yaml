# A real table, whose scores are noisy. It is held out: tune nothing on it.
# pollution.csv is the Beijing PM2.5 data of Liang et al. (UCI set 381).
task: {name: table, path: pollution.csv, target: pm2.5}
seeds: 1
train: {epochs: 20}
search:
  trials: all
  finalists: 1
  family: [constrained, skip, feedback]
  layers: [1, 2, 3]
  lookahead: [0, 1, 2, 4, 8]
  params: [1000, 3000, 9000]
  learning_rate: [1e-3, 3e-3, 1e-2, 3e-2]

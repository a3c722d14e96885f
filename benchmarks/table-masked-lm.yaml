# Block patterns, lookaheads and learning rates together. This table is held out: tune nothing on it.
# The corpus is the start of tinyshakespeare: head -c 100000 tinyshakespeare.txt > shakespeare-100k.txt
task: {name: masked-lm, corpus: shakespeare-100k.txt, length: 60}
params: 6000
seeds: 1
train: {epochs: 20}
search:
  trials: all
  finalists: 1
  family: custom
  blocks: [empty, filled]
  layers: [2, 3]
  lookahead: {min: 0, max: 5}
  learning_rate: [3e-3, 1e-2, 3e-2]

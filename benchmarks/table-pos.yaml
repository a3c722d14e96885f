# The named families as small taggers.
task: {name: pos, treebank: French-ParisStories, characters: none, word_embedding: 16, dropout: 0}
params: 6000
seeds: 1
train: {epochs: 20, learning_rate: 1e-2}
search:
  trials: all
  finalists: 1
  family: [constrained, skip, feedback, gated-feedback]
  layers: [2, 3, 4]
  inputs: [first, all]
  outputs: [last, all]
  lookahead: {min: 0, max: 6}

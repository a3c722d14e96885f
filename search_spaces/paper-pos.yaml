# Tagging as in Turek et al. (2020), for a GPU cluster, but with learned word embeddings.
task:
  name: pos
  treebank: [English-EWT, German-GSD, French-GSD]
  character_embedding: 100
  word_embedding: 64
  characters: [{family: bidirectional, width: 130}, {family: unconstrained, width: 200, delay: [0, 1, 3, 5]}]
params: 683000  # about one layer of 300 units
seeds: 5
train: {epochs: 20, batch_size: 32, learning_rate: 1e-3, schedule: constant, patience: 20}
architectures:
  - {family: [stacked, bidirectional]}
  - {family: unconstrained, delay: [1, 2, 3, 4]}
  # These are not in the paper.
  - {family: bidirectional, layers: 2}
  - {family: tapped, lookahead: [1, 2, 3, 4]}

task: pos
description: >-
  Tag each word of a Universal Dependencies treebank with its UPOS. The searched architecture reads the words; each
  is an embedding joined to the last output of a character network. Scored by accuracy over words.
options:
  treebank: English-Atis     # a known name, or a folder with train, dev and test .conllu files
  characters: bidirectional  # a family, an architecture such as {delay: 1, width: 64}, or none
  word_embedding: 64
  character_embedding: 32
  word_dropout: 0.25         # the chance that a training word counts as unknown
  dropout: 0.3               # on the joined features
  # vectors: cc.en.300.vec.gz  # pretrained word vectors as text, which may be compressed with gzip
params: 140000
train: {epochs: 12, batch_size: 32, learning_rate: 5e-3, patience: 10}

task: masked-lm
description: >-
  Restore the hidden characters in windows of a text. The first 90% of the text trains, and the next and last 5%
  validate and test, with fixed masks. Scored by bits for each hidden character.
options:
  corpus: tinyshakespeare  # that, text8, or the path of a UTF-8 text
  length: 180
  mask_rate: 0.2
  embedding: 10
  data_seed: 0             # of the validation and test masks
params: 60000
train: {epochs: 10, batch_size: 32, learning_rate: 1e-2, patience: 10}

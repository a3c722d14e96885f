# How close does a one-pass tagger come to a Bi-LSTM of the same size?
# For another language: --set task.treebank=French-ParisStories (or Afrikaans-AfriBooms, or a folder).
task: {name: pos, treebank: English-Atis}
seeds: 3
architectures:
  - {family: [stacked, bidirectional]}
  - {family: bidirectional, layers: 2}
  - {family: [unconstrained, tapped], delay: [1, 2]}
search:
  trials: 20
  finalists: 2
  family: custom
  layers: [1, 2, 3]
  lookahead: {min: 0, max: 3}
  output_taps: [1, 2, 4]

# UPOS accuracy with the card's defaults: dlstm sweep benchmarks/tagging.yaml
task: {name: pos, treebank: [English-Atis, French-ParisStories, Afrikaans-AfriBooms]}
seeds: 3
architectures:
  - {family: stacked, width: 128}
  - {family: unconstrained, width: 128, delay: 1}
  - {family: bidirectional, width: 80}

# paper-pos for two cores: three small treebanks, with the card's sizes and optimiser.
task: {name: pos, treebank: [English-Atis, French-ParisStories, Afrikaans-AfriBooms]}
seeds: 5
architectures:
  - bidirectional
  - {family: unconstrained, delay: [1, 2]}

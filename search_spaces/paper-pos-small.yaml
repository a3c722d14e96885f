# paper-pos for two cores: three small treebanks, with the card's sizes and optimiser.
# The paper's own model is `unconstrained`. The tapped networks are not in the paper.
task: {name: pos, treebank: [English-Atis, French-ParisStories, Afrikaans-AfriBooms]}
seeds: 3
train: {epochs: 16}
architectures:
  - {family: bidirectional, layers: [1, 2]}
  - {family: [unconstrained, tapped], delay: [1, 2]}

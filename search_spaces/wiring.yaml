# Do skip, feedback and gated blocks beat the constrained network at equal size and lookahead?
task:
  - {name: reversal, length: 10}
  - {name: sine, past: 18, future: 2, gamma: 2, samples: 2000}
  - {name: pos, treebank: English-Atis}
seeds: 5
architectures:
  - {family: [constrained, skip, feedback, gated-feedback], layers: 3, lookahead: 2}

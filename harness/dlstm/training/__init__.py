"""Training on one machine, without Ray.

A `Worker` interleaves several `Trial`s. A trial runs `Loops` over its data, each made of `Steps` on its own
`TrialStream`, and ends with its `measurements`.
"""

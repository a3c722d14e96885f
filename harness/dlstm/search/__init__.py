"""The search: samplers, pruners, the forecast and replays. It starts no processes. Begin reading at `study.py`.

Terms:
    dimension: One thing that the search chooses, with its finite list of values.
    point: A value for each dimension that applies.
    candidate: The architecture and training options at a point, before the width is fitted to a budget of parameters.
    objective value: A validation score, negated if higher is better. So the search always minimises.
    curve: A trial's objective value in each epoch.
    observation: What one trial has shown so far: its status, its best objective value and its cost.
    stage: A fixed share of a trial's epochs, at which the forecast looks at the trial.
"""

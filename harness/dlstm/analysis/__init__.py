"""Conclusions from a results folder, as data and as sentences.

The order of architectures is in `ranking`. The statistics are in `intervals`, `sampling`, `differences` and `margin`.
What they show is in `findings`, `series`, `lookahead` and `unsettled`, and `sentences` puts that into words. Users call
`comparison`, `answers` and `blocks`.
"""

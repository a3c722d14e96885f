"""Conclusions from a results folder, as data and as sentences.

The order of architectures is in `ranking`, the statistics are in `intervals`, `differences` and `margin`, and the rules
that turn them into sentences are in `answers`. `comparison` and `blocks` are what users call.
"""

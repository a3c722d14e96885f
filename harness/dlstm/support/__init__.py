"""Errors, files and memory: what every other package may use."""

"""Descriptions of architectures and sweeps, and their validation."""
